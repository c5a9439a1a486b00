"""Which vendor's signature a node must find on each package from a bundle, and by which keys."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from provisioner.bundle.manifest import Package, SignedIndex
from provisioner.catalog.archives import load_archives
from provisioner.node.bundled import POOL, STAGING
from provisioner.node.system import NOT_FOUND
from provisioner.outcome import Finding, error, warning
from provisioner.planning import repositories
from provisioner.planning.model import Node
from provisioner.planning.steps.base import Parcel
from provisioner.planning.supply import Supply
from provisioner.survey import entries
from provisioner.survey.openpgp import Keyring
from provisioner.survey.sections import Command
from provisioner.survey.signatures import RawChain, parse_rpm_refusal
from provisioner.wording import listed

# By EL's release. A node that is set up from a bundle never installs epel-release, which has them.
EPEL_KEYS = {
    "8": "94E279EB8D8F25B21810ADF121EA45AB2F86D6A1",
    "9": "FF8AD1344597106ECE813B918A3872BF3228467C",
    "10": "7D8D15CBFC4E62688591FB2633D98517E37ED158",
}


@dataclass(frozen=True)
class Expected:
    """A package that a node is sent."""

    path: str
    package: Package
    required: bool
    """False for format 1, which carries neither the vendors' indexes nor their keys."""


def expected(node: Node, parcels: Iterable[Parcel]) -> list[Expected]:
    """Of the bundles that list a package, the one with the most evidence at hand counts."""
    supply = node.bundle
    if supply is None:
        return []
    listings = (
        (package, bundle.manifest.format > 1)
        for bundle in sorted(supply.bundles, key=lambda each: -each.manifest.format)
        for repository in bundle.manifest.contents.repositories
        if (repository.os, repository.version, repository.machine) == node.platform
        for package in repository.packages
    )
    known: dict[str, tuple[Package, bool]] = {}
    lacking: dict[str, tuple[Package, bool]] = {}
    for package, required in listings:
        if all(map(supply.holder, package.signed_index.files if package.signed_index else ())):
            known.setdefault(package.sha256, (package, required))
        else:  # an update has inherited its index from a bundle that was not given
            lacking[package.sha256] = package.model_copy(update={"signed_index": None}), required
    known = lacking | known
    pool = (each for each in dict.fromkeys(parcels) if each.path.startswith(f"{STAGING}/{POOL}/"))
    return [Expected(each.path, *known[each.sha256]) for each in pool]


def by_index(packages: Iterable[Expected]) -> dict[SignedIndex, list[Expected]]:
    found: dict[SignedIndex, list[Expected]] = {}
    for each in packages:
        if each.package.signed_index:
            found.setdefault(each.package.signed_index, []).append(each)
    return found


def parcel_of(supply: Supply, sha256: str) -> Parcel:
    """For a key, or a file of a signed index."""
    return supply.parcel(sha256, f"signatures/{sha256}")


def note_format_1(node: Node, parcels: Iterable[Parcel]) -> Iterator[Finding]:
    if names := [each.package.name for each in expected(node, parcels) if not each.required]:
        yield warning(
            "bundle-signatures-absent",
            f"A bundle of format 1 lacks the vendors' keys and signed indexes for "
            f"{listed(names, most=3)}, which rest on what vouches for the bundle.",
            "Make the bundle again with this release.",
        )


def pinned(node: Node) -> set[str]:
    """The fingerprints of the keys that count though the node does not have them."""
    system, settings = node.system, node.settings
    assert system is not None
    vendors = (
        repositories.driver_repository(node, system),
        repositories.toolkit_repository(node, system),
        repositories.docker_repository(node, system),
    )
    found = {*settings.bundle_key_fingerprint, *(f for each in vendors for f in each.fingerprints)}
    if distribution := load_archives().get(node.facts.os.id):
        found |= distribution.keys
    if node.uses_dnf and system.release.version in EPEL_KEYS:
        found.add(EPEL_KEYS[system.release.version])
    return found


def accepted_keys(
    node: Node, own: dict[str, Keyring], carried: Mapping[str, Keyring]
) -> dict[str, Keyring]:
    """By fingerprint. A key counts for nothing merely because the bundle has it."""
    ends = tuple(pinned(node))
    return entries.fullest(own, {name: key for name, key in carried.items() if name.endswith(ends)})


def index_faults(packages: Sequence[Expected], answer: RawChain) -> Iterator[str]:
    names = listed((each.package.name for each in packages), most=3)
    if answer.signature.status == NOT_FOUND:
        yield f"The node has neither gpgv nor sqv to check the index of {names} with"
    elif not answer.signature.ok:
        said = answer.signature.complaint
        yield f"The index of {names} has no good signature by a key that counts ({said})"
    elif strays := [each.package.name for each in packages if each.path in answer.unlisted]:
        yield f"The signed index does not have the checksum of {listed(strays, most=3)}"


def package_faults(
    packages: Iterable[Expected], refused: Mapping[str, Command] | None
) -> Iterator[str]:
    """Of those that no signed index covers. `refused` is rpm's answer, and None for debs."""
    for each in packages:
        if refused is None:
            if each.required:
                yield f"{each.package.name} comes with no signed index"
        elif each.path in refused:
            refusal = parse_rpm_refusal(refused[each.path])
            if each.required or not (refusal.stranger or refusal.unsigned):
                yield f"{each.package.name} {refusal.reason}"


def refusal(faults: Sequence[str], strangers: Iterable[str]) -> Finding:
    """`strangers` are the bundle's keys that do not count."""
    said = " ".join(f"{each}." for each in faults[:3])
    said += f" {len(faults) - 3} more failed too." if faults[3:] else ""
    fix = "Check the node's clock. Otherwise do not use this bundle: have it made again."
    if unknown := listed(sorted(strangers), most=4):
        said += f" Of the bundle's keys, the node does not trust, and no setting pins, {unknown}."
        fix = f"If its owner confirms such a key, put it in provision_bundle_key_fingerprint. {fix}"
    message = f"The node cannot confirm that the bundle's packages are their vendors'. {said}"
    return error("bundle-signature-refused", message, fix)
