"""A package transaction whose only repositories are those of the bundles."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from provisioner.bundle.manifest import Package, SignedIndex
from provisioner.catalog.archives import load_archives
from provisioner.node.packages import managers
from provisioner.node.packages.bundled import POOL, REPOSITORY, STAGING
from provisioner.node.system import NOT_FOUND
from provisioner.outcome import Finding, error, warning
from provisioner.planning.bundle_index import BundleIndex
from provisioner.planning.model import Node
from provisioner.planning.packages.manager import system_of
from provisioner.planning.packages.repositories import vendor_repositories
from provisioner.steps import Argv, Artifact
from provisioner.survey import entries
from provisioner.survey.dnf import whole_name
from provisioner.survey.dry_run import Available, by_package
from provisioner.survey.openpgp import Keyring, RawChain, parse_rpm_refusal
from provisioner.survey.sections import Command
from provisioner.wording import listed

# By EL's release. A node that is set up from a bundle never installs epel-release, which has them.
EPEL_KEYS = {
    "8": "94E279EB8D8F25B21810ADF121EA45AB2F86D6A1",
    "9": "FF8AD1344597106ECE813B918A3872BF3228467C",
    "10": "7D8D15CBFC4E62688591FB2633D98517E37ED158",
}
FROM_NVIDIA = "bundle:driver"
"""The `url` of a version that came into the bundle from NVIDIA's driver repository."""


@dataclass(frozen=True)
class Expected:
    """A package that is sent to a node, and whose vendor's signature is checked there."""

    path: str
    package: Package
    required: bool
    """False for format 1, which carries neither the vendors' indexes nor their keys."""


def expected(node: Node, artifacts: Iterable[Artifact]) -> list[Expected]:
    """The packages among the artifacts, each as listed by the bundle with the most evidence."""
    bundle_index = node.bundle
    if bundle_index is None:
        return []
    listings = (
        (package, bundle.manifest.format > 1)
        for bundle in sorted(bundle_index.bundles, key=lambda each: -each.manifest.format)
        for repository in bundle.manifest.contents.repositories
        if (repository.os, repository.version, repository.machine) == node.platform
        for package in repository.packages
    )
    known: dict[str, tuple[Package, bool]] = {}
    lacking: dict[str, tuple[Package, bool]] = {}
    for package, required in listings:
        index_files = package.signed_index.files if package.signed_index else ()
        if all(map(bundle_index.holder, index_files)):
            known.setdefault(package.sha256, (package, required))
        else:  # an update has inherited its index from a bundle that was not given
            lacking[package.sha256] = package.model_copy(update={"signed_index": None}), required
    known = lacking | known
    pool = (each for each in dict.fromkeys(artifacts) if each.path.startswith(f"{STAGING}/{POOL}/"))
    return [Expected(each.path, *known[each.sha256]) for each in pool]


def by_index(packages: Iterable[Expected]) -> dict[SignedIndex, list[Expected]]:
    found: dict[SignedIndex, list[Expected]] = {}
    for each in packages:
        if each.package.signed_index:
            found.setdefault(each.package.signed_index, []).append(each)
    return found


def artifact_of(bundle_index: BundleIndex, sha256: str) -> Artifact:
    """The artifact for a key, or for a file of a signed index."""
    return bundle_index.artifact(sha256, f"signatures/{sha256}")


def note_format_1(node: Node, artifacts: Iterable[Artifact]) -> Iterator[Finding]:
    if names := [each.package.name for each in expected(node, artifacts) if not each.required]:
        yield warning(
            "bundle-signatures-absent",
            f"A bundle of format 1 lacks the vendors' keys and signed indexes for "
            f"{listed(names, most=3)}, which rest on what vouches for the bundle.",
            "Make the bundle again with this release.",
        )


def pinned(node: Node) -> set[str]:
    """The fingerprints of the keys that are trusted even if the node lacks them."""
    system, settings = system_of(node), node.settings
    vendors = vendor_repositories(node)
    found = {*settings.bundle_key_fingerprint, *(f for each in vendors for f in each.fingerprints)}
    if distribution := load_archives().get(node.facts.os.id):
        found |= distribution.keys
    if system.release.family == "el" and system.release.version in EPEL_KEYS:
        found.add(EPEL_KEYS[system.release.version])
    return found


def accepted_keys(
    node: Node, own: dict[str, Keyring], bundled: Mapping[str, Keyring]
) -> dict[str, Keyring]:
    """The node's own keys and the bundle's pinned ones, by fingerprint. No other is trusted."""
    ends = tuple(pinned(node))
    return entries.fullest(own, {name: key for name, key in bundled.items() if name.endswith(ends)})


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
    """For packages that no signed index covers. `refused` is rpm's answer, and None for debs."""
    for each in packages:
        if refused is None:
            if each.required:
                yield f"{each.package.name} comes with no signed index"
        elif each.path in refused:
            refusal = parse_rpm_refusal(refused[each.path])
            if each.required or not (refusal.stranger or refusal.unsigned):
                yield f"{each.package.name} {refusal.reason}"


def refusal(faults: Sequence[str], untrusted: Iterable[str]) -> Finding:
    """`untrusted` are the bundle's keys that neither the node nor a setting trusts."""
    said = " ".join(f"{each}." for each in faults[:3])
    said += f" {len(faults) - 3} more failed too." if faults[3:] else ""
    fix = "Check the node's clock. Otherwise do not use this bundle: have it made again."
    if unknown := listed(sorted(untrusted), most=4):
        said += f" Of the bundle's keys, the node does not trust, and no setting pins, {unknown}."
        fix = f"If its owner confirms such a key, put it in provision_bundle_key_fingerprint. {fix}"
    message = f"The node cannot confirm that the bundle's packages are their vendors'. {said}"
    return error("bundle-signature-refused", message, fix)


def index(node: Node) -> tuple[Artifact, ...]:
    """The files of the bundles' repository indexes. Empty if none is for the node's system."""
    bundle_index = node.bundle
    if bundle_index is None:
        return ()
    return tuple(
        bundle_index.artifact(sha256, f"{REPOSITORY}{number:03}/{path}")
        for number, repository in enumerate(bundle_index.repositories(node.platform), 1)
        for path, sha256 in repository.index.items()
    )


def check_system(node: Node) -> Iterator[Finding]:
    """Refuse a bundle that has no packages for the node's system. Call it if some are needed."""
    bundle_index = node.bundle
    if bundle_index and not bundle_index.repositories(node.platform):
        others = (
            f"{each.os} {each.version} on {each.machine}" for each in bundle_index.repositories()
        )
        yield bundle_index.lacks(
            f"There are no packages for {node.facts.os.title} on {node.facts.os.machine} in "
            f"{bundle_index.title}, only for {listed(dict.fromkeys(others)) or 'the controller'}."
        )


def packages(node: Node) -> dict[tuple[str, str], Package]:
    """The bundles' packages, by each name that the package manager may use and by version."""
    repositories = node.bundle.repositories(node.platform) if node.bundle else []
    return {
        (name, each.version): each
        for repository in reversed(repositories)
        for each in repository.packages
        for name in (each.name, whole_name(each.name, each.version, each.architecture))
    }


def offers(node: Node, query: Collection[str]) -> Available:
    """The available versions by the manifest, which unlike the index knows each one's vendor."""
    return by_package(
        (name, version, f"bundle:{package.origin}")
        for (name, version), package in packages(node).items()
        if name in query
    )


def artifacts(node: Node, commands: Iterable[str]) -> list[Artifact]:
    """The files that the node must be sent for these commands, according to the dry run."""
    bundle_index, dry_run = node.bundle, node.dry_run
    if not (bundle_index and dry_run):
        return []
    known = packages(node)
    simulations = list(map(dry_run.simulation, commands))
    # A package that dpkg has only yet to configure need not be in the bundle.
    due = [known[item] for each in simulations for item in each.installs.items() if item in known]
    files = (bundle_index.artifact(each.sha256, f"{POOL}/{each.file}") for each in due)
    return [*index(node), *dict.fromkeys(files)] if simulations else []


def check_artifacts(node: Node, wanted: Sequence[Artifact]) -> Iterator[Finding]:
    bundle_index = node.bundle
    absent = [each for each in wanted if bundle_index and not bundle_index.holder(each.sha256)]
    if bundle_index and absent:
        names = dict.fromkeys(each.path.rpartition("/")[2] for each in absent)
        yield bundle_index.inherits(listed(names, most=3))
    yield from note_format_1(node, wanted)


def confined(node: Node, argv: Argv) -> Argv:
    """The command, made to use the repositories that the node has been sent."""
    if not (node.bundle and node.system):
        return argv
    options = managers.named(node.system.manager).bundle_options(STAGING)
    # The second word stays in place: it marks our transactions in apt's history.
    return (*argv[:2], *options, *argv[2:])
