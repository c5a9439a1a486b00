"""A package transaction whose only repositories are those of the bundles."""

from collections.abc import Iterable, Iterator, Sequence

from provisioner.bundle.manifest import Package
from provisioner.node import bundled
from provisioner.outcome import Finding
from provisioner.planning.model import Node
from provisioner.planning.steps import Argv
from provisioner.planning.steps.base import Parcel
from provisioner.planning.vendor_signatures import note_format_1
from provisioner.survey.dnf import whole_name
from provisioner.survey.rehearsal import Offer, Simulation
from provisioner.wording import listed

FROM_NVIDIA = "bundle:driver"
"""The `url` of an offer that came into the bundle from NVIDIA's driver repository."""


def index(node: Node) -> tuple[Parcel, ...]:
    """Empty without a bundle, or if it has no packages for the node's system."""
    supply = node.bundle
    if supply is None:
        return ()
    return tuple(
        supply.parcel(sha256, f"{bundled.REPOSITORY}{number:03}/{path}")
        for number, repository in enumerate(supply.repositories(node.platform), 1)
        for path, sha256 in repository.index.items()
    )


def check_system(node: Node) -> Iterator[Finding]:
    """For a node that needs packages."""
    supply = node.bundle
    if supply and not supply.repositories(node.platform):
        others = (f"{each.os} {each.version} on {each.machine}" for each in supply.repositories())
        yield supply.lacks(
            f"There are no packages for {node.facts.os.title} on {node.facts.os.machine} in "
            f"{supply.title}, only for {listed(dict.fromkeys(others)) or 'the controller'}."
        )


def packages(node: Node) -> dict[tuple[str, str], Package]:
    """By each name that the package manager may use, and version."""
    repositories = node.bundle.repositories(node.platform) if node.bundle else []
    return {
        (name, each.version): each
        for repository in reversed(repositories)
        for each in repository.packages
        for name in (each.name, whole_name(each.name, each.version, each.architecture))
    }


def offers(node: Node, query: Iterable[str]) -> dict[str, tuple[Offer, ...]]:
    """From the manifest, which unlike the index knows each package's vendor."""
    found: dict[str, tuple[Offer, ...]] = {}
    asked = set(query)
    for (name, version), package in packages(node).items():
        if name in asked:
            offer = Offer(version=version, url=f"bundle:{package.origin}")
            found[name] = (*found.get(name, ()), offer)
    return found


def parcels(node: Node, commands: Iterable[str]) -> list[Parcel]:
    """What the node lacks for these commands, as their rehearsals tell."""
    supply, rehearsed = node.bundle, node.offers
    if not (supply and rehearsed):
        return []
    known = packages(node)
    simulations: list[Simulation] = list(map(rehearsed.simulation, commands))
    # A package that dpkg has only yet to configure need not be in the bundle.
    due = [known[item] for each in simulations for item in each.installs.items() if item in known]
    files = (supply.parcel(each.sha256, f"{bundled.POOL}/{each.file}") for each in due)
    return [*index(node), *dict.fromkeys(files)] if simulations else []


def check_parcels(node: Node, wanted: Sequence[Parcel]) -> Iterator[Finding]:
    supply = node.bundle
    absent = [each for each in wanted if supply and not supply.holder(each.sha256)]
    if supply and absent:
        names = dict.fromkeys(each.path.rpartition("/")[2] for each in absent)
        yield supply.inherits(listed(names, most=3))
    yield from note_format_1(node, wanted)


def confined(node: Node, argv: Argv) -> Argv:
    """The command, made to use the repositories that the node has been sent."""
    if not (node.bundle and node.system):
        return argv
    # apt's history tells our transactions by their second word.
    return (*argv[:2], *bundled.options(node.system.manager), *argv[2:])
