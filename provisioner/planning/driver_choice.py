"""Which driver a node should have: source, branch, module flavour and version."""

from collections.abc import Iterator
from dataclasses import dataclass

from provisioner.catalog import Flavour, Generation, PackageSource
from provisioner.outcome import Finding, error, warning
from provisioner.planning.model import Node, System
from provisioner.planning.repositories import bare_url, driver_repository
from provisioner.survey.driver import MODULE_PACKAGE
from provisioner.survey.facts import Facts
from provisioner.versions import branch_of, is_exact, upstream
from provisioner.wording import listed

FLAVOURS: tuple[Flavour, ...] = ("open", "proprietary")


@dataclass(frozen=True)
class Installed:
    version: str
    package_version: str
    source: PackageSource
    flavour: Flavour | None


@dataclass(frozen=True)
class Choice:
    source: PackageSource
    flavour: Flavour
    wish: str
    """An exact version, or a branch, which means its newest version."""
    packages: tuple[str, ...]
    from_peers: bool

    @property
    def is_open(self) -> bool:
        return not is_exact(self.wish)


class Refusal(Exception):
    """No driver fits the node and its settings."""

    def __init__(self, *findings: Finding, wanted: str | None = None) -> None:
        self.findings = findings
        self.wanted = wanted


def installed_driver(facts: Facts) -> Installed | None:
    """The driver that packages installed."""
    name = facts.driver.package
    if name is None:
        return None
    package = facts.packages[name]
    if facts.os.id == "ubuntu":
        # Ubuntu's builds end in 0ubuntu0.24.04.1, NVIDIA's in 0ubuntu1.
        distro = "-server" in name or "ubuntu0" in package.version
    else:
        distro = "debian.org" in package.maintainer
    module = facts.driver.built.get(facts.kernels.running) or facts.driver.loaded
    flavour = module.flavour if module else None
    if MODULE_PACKAGE.fullmatch(name):
        flavour = "open" if "-open" in name else "proprietary"
    return Installed(
        version=upstream(package.version),
        package_version=package.version,
        source="distro" if distro else "nvidia",
        flavour=flavour,
    )


def source_of(node: Node) -> PackageSource | None:
    """None for a driver that provision does not manage."""
    asked = node.settings.driver_source
    if asked in ("nvidia", "distro"):
        return "nvidia" if asked == "nvidia" else "distro"
    if asked != "auto" or _is_unpackaged(node.facts):
        return None
    installed = installed_driver(node.facts)
    return installed.source if installed else "nvidia"


def check_source(node: Node) -> Iterator[Finding]:
    asked, installed = node.settings.driver_source, installed_driver(node.facts)
    if asked == "runfile":
        yield error(
            "driver-source-unsupported",
            "This release cannot install from a .run file.",
            "Set provision_driver_source to nvidia or distro, or to none to verify a driver "
            "that you install yourself.",
        )
    elif asked != "none" and _is_unpackaged(node.facts):
        yield (warning if asked == "auto" else error)(
            "runfile-install",
            "The installed driver is not from packages; provision can only verify it.",
            "Set provision_driver_source: none to keep it so, or remove it with "
            "`nvidia-uninstall` and run provision again.",
        )
    elif installed and asked in ("nvidia", "distro") and asked != installed.source:
        yield error(
            "driver-sources-mixed",
            f"Driver {installed.version} is from the source {installed.source}, and this release "
            f"cannot change it to {asked}.",
            f"Set provision_driver_source: {installed.source}, or purge the driver's packages.",
        )


def _is_unpackaged(facts: Facts) -> bool:
    driver = facts.driver
    return "nvidia-uninstall" in facts.programs or bool(driver.libraries and not driver.package)


def choose_driver(node: Node, system: System, source: PackageSource) -> Choice:
    """Raises Refusal."""
    installed = installed_driver(node.facts)
    asked, peer = node.settings.driver_version, node.advice.peer_driver
    kept = [version for version in (installed and installed.version, peer) if version]
    if asked == "auto":
        kept = [version for version in kept if _flavours(node, branch_of(version))]
        wish = kept[0] if kept else str(_default_branch(node, system, source))
    else:
        kept = [version for version in kept if str(branch_of(version)) == asked]
        wish = kept[0] if kept else asked
    if kept and node.settings.upgrade:
        wish = str(branch_of(wish))

    branch = branch_of(wish)
    flavours = _flavours(node, branch)
    if not flavours:
        raise Refusal(*_misfits(node, branch), wanted=wish)
    in_use = installed.flavour if installed else None
    default = flavours[0] if branch >= node.catalog.drivers.first_open_for_all else flavours[-1]
    flavour = in_use if in_use and in_use in flavours else default
    packages = system.family.packages(source).names(branch, flavour)
    in_place = installed and (branch_of(installed.version), in_use) == (branch, flavour)
    if in_place and node.facts.driver.package and node.facts.packages.keys().isdisjoint(packages):
        # Another packaging of this driver, such as Ubuntu's desktop one, conflicts with ours.
        packages = (node.facts.driver.package,)
    return Choice(
        source=source,
        flavour=flavour,
        wish=wish,
        packages=node.settings.driver_packages or packages,
        from_peers=wish == peer and wish not in (asked, installed and installed.version),
    )


def offered_versions(node: Node, system: System, choice: Choice) -> tuple[str, ...]:
    """The package versions that the chosen source offers, in any branch."""
    if node.offers is None:
        return ()
    vendor = bare_url(driver_repository(node, system).url)

    def source(url: str) -> PackageSource:
        return "nvidia" if bare_url(url) == vendor or "/compute/cuda/" in url else "distro"

    offers = node.offers.answer.offers.get(choice.packages[0], ())
    return tuple(offer.version for offer in offers if source(offer.url) == choice.source)


def _generations(node: Node) -> dict[str, Generation]:
    """One GPU of each model, by how a message names it."""
    first = {gpu.device_id: gpu for gpu in reversed(node.facts.gpus)}
    gpus = node.catalog.gpus
    return {
        f"the {gpus.name(gpu.device_id)} at {gpu.address}": gpus.generation(gpu.device_id)
        for gpu in sorted(first.values(), key=lambda gpu: gpu.address)
    }


def _flavours(node: Node, branch: int, asked: str | None = None) -> list[Flavour]:
    """The flavours of a branch that drive all the GPUs and that the settings admit."""
    asked = asked or node.settings.driver_modules
    generations = _generations(node).values()
    return [
        flavour
        for flavour in FLAVOURS
        if asked in ("auto", flavour)
        and node.catalog.drivers.has(branch, flavour)
        and all(
            each.first_branch <= branch <= each.last_branch and flavour in each.modules
            for each in generations
        )
    ]


def _first_suiting(node: Node) -> int | None:
    """The first preferred branch that drives all the GPUs, in either flavour."""
    preferred = node.catalog.drivers.preferred
    return next((branch for branch in preferred if _flavours(node, branch, "auto")), None)


def _default_branch(node: Node, system: System, source: PackageSource) -> int:
    preferred = node.catalog.drivers.preferred
    suiting = [branch for branch in preferred if _flavours(node, branch)]
    if not suiting:
        raise Refusal(*_misfits(node, _first_suiting(node) or preferred[0]))
    offered = [branch for branch in suiting if branch in system.release.offers[source]]
    if offered:
        unknown = not all(each.known for each in _generations(node).values())
        return max(offered) if unknown else offered[0]
    other: PackageSource = "distro" if source == "nvidia" else "nvidia"
    fix = "Install a driver yourself, and set provision_driver_source: none."
    if set(suiting) & set(system.release.offers[other]):
        fix = f"Set provision_driver_source: {other} for this node."
    raise Refusal(
        error(
            "gpu-needs-legacy-branch" if max(suiting) < max(preferred) else "driver-unavailable",
            f"For {system.release.title}, the source {source} offers no driver that supports "
            f"{listed(_generations(node))}: that takes {listed(sorted(suiting), 'or')}.",
            fix,
        )
    )


def _misfits(node: Node, branch: int) -> Iterator[Finding]:
    """Why no flavour of this branch will do."""
    generations, drivers = _generations(node), node.catalog.drivers
    best = _first_suiting(node)
    if best is None and len(generations) > 1:
        yield error(
            "gpu-generations-conflict",
            f"No one driver supports {listed(generations)}.",
            "Move the older GPU to another node.",
        )
    elif best is None:
        yield error(
            "gpu-unsupported",
            f"No driver from {min(drivers.preferred)} on supports {listed(generations)}.",
            "Replace the GPU, or leave this node out of the inventory.",
        )
    elif not _flavours(node, branch, "auto"):
        for gpu, each in generations.items():
            if branch > each.last_branch:
                code = "gpu-needs-legacy-branch"
            elif branch < each.first_branch or not any(
                drivers.has(branch, f) for f in each.modules
            ):
                code = "gpu-needs-newer-branch"
            else:
                continue
            message = f"Driver {branch} does not support {gpu}."
            yield error(code, message, f"Set provision_driver_version: {best} for this node.")
    else:
        needed = _flavours(node, branch, "auto")[0]
        yield error(
            f"gpu-needs-{needed}-modules",
            f"Driver {branch} supports {listed(generations)} only with the {needed} modules.",
            "Set provision_driver_modules: auto for this node.",
        )


def check_choice(node: Node, choice: Choice) -> Iterator[Finding]:
    branch = branch_of(choice.wish)
    if node.catalog.drivers.has_ended(branch):
        later = [each for each in node.catalog.drivers.maintained if _flavours(node, each, "auto")]
        yield warning(
            "driver-end-of-life",
            f"NVIDIA no longer maintains driver branch {branch}.",
            f"Plan a move to {listed(later, 'or')}." if later else "Plan to replace these GPUs.",
        )
    unknown = [gpu for gpu, each in _generations(node).items() if not each.known]
    if unknown:
        yield warning(
            "gpu-unknown",
            f"It is not known whether driver {branch} supports {listed(unknown)}.",
            "If it does not, set provision_driver_version to a branch that does.",
        )
