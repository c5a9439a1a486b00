"""Bright Cluster Manager: the driver goes into a software image, and its nodes are verified."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from provisioner.errors import Problem
from provisioner.outcome import Change, Finding, error, warning
from provisioner.planning.model import Draft, Node
from provisioner.planning.platforms import Member, Phase, Platform
from provisioner.platforms.bright import facts as image_facts
from provisioner.platforms.bright import image
from provisioner.platforms.bright.facts import Count, ImageLock, Locked, SoftwareImage
from provisioner.platforms.bright.image import NAME, BrightStep, Hardware, equipped, hardware_of
from provisioner.settings.model import Settings
from provisioner.steps import gpu_timeout
from provisioner.survey import journal
from provisioner.survey.facts import Facts
from provisioner.value import Value
from provisioner.versions import satisfies
from provisioner.wording import counted, grouped, listed

FOR_IMAGES = ("bright_nodes", "bright_gpus", "bright_nvswitch")
LOCK, UNLOCK = "bright-lock", "bright-unlock"
STAYS_LOCKED = "bright-image-locked"


class Origin(Value):
    """What a node is told of the image that it boots from."""

    folder: str
    driver: str | None
    stays: bool
    """Whether the image's settings leave it that driver."""
    count: Count


class Bright(Platform):
    name = NAME
    steps: ClassVar[Mapping[Phase, type[Value]]] = {"main": BrightStep}

    def check_members(self, members: Mapping[str, Member]) -> Iterator[Problem]:
        images = {name: each for name, each in members.items() if each.settings.bright_image}
        for name, member in members.items():
            if name in images:
                yield from _check_image(name, member.settings, members.keys() - images.keys())
            elif member.in_run:
                yield from _check_node(name, member.settings)
        places = grouped((n, (m.address, m.settings.bright_image)) for n, m in images.items())
        for (address, folder), names in places.items():
            if len(names) > 1:
                yield Problem(
                    f"{listed(names)} are the same image, {folder} on {address}.",
                    "Keep one of them. Set provision_bright_image for a host, not for a group.",
                )
        claims = [(n, node) for n, m in images.items() for node in {*m.settings.bright_nodes}]
        for node, names in sorted(grouped(claims).items()):
            if len(names) > 1:
                yield Problem(
                    f"{node} is in the provision_bright_nodes of {listed(names)}.",
                    "Leave it with the one image that it boots from.",
                )

    def revise_fleet(self, nodes: Mapping[str, Node]) -> Mapping[str, Node]:
        return {
            name: equipped(node, hardware_of(node, nodes)) if node.settings.bright_image else node
            for name, node in nodes.items()
        }

    def plan_last(self, node: Node, draft: Draft) -> None:
        if node.settings.bright_image:
            _plan_lock(node, draft)

    def survey(self, settings: Settings) -> dict[str, Any] | None:
        if settings.bright_image is None:
            return None
        return {
            "image": settings.bright_image,
            "nodes": list(settings.bright_nodes),
            "timeout": gpu_timeout(settings.survey_timeout),
        }

    def parse(self, collected: object) -> Value:
        return image_facts.parse_image(collected)

    def revise(self, facts: Facts) -> Facts:
        return image.switched_off(facts)

    def constrain(
        self, nodes: Mapping[str, Node], members: Mapping[str, Member]
    ) -> dict[str, Value]:
        constraints: dict[str, Value] = {}
        for name, node in nodes.items():
            if node.settings.bright_image:
                constraints[name] = hardware_of(node, nodes)
                booted = (each for each in node.settings.bright_nodes if each in nodes)
                constraints |= {each: _origin(node, each) for each in booted}
        return constraints

    def images(self, settings: Settings) -> tuple[str, ...]:
        wanted = None if settings.bright_image else settings.bright_check_image
        return (wanted,) if wanted else ()

    def plan_node(self, node: Node, driver: str | None, draft: Draft) -> BrightStep | None:
        if node.settings.bright_image:
            if hardware := node.platform_constraints(Hardware):
                draft.findings.extend(image.check_canary(node, driver, hardware.working, draft))
            return image.plan_image(node, draft)
        if node.facts.site.image_manager != "Bright":
            draft.findings.append(
                error(
                    "bright-not-found",
                    "Bright does not boot this host from an image: it has no /cm/local/apps, or it "
                    "is a head node.",
                    "For an image on a head node, set provision_bright_image. Otherwise take "
                    "bright out of this host's provision_platforms.",
                )
            )
        elif (origin := node.platform_constraints(Origin)) and origin.stays:
            draft.findings.extend(_compare_driver(node, origin))
        return None

    def attends(self, node: Node) -> bool:
        return bool(node.facts.gpus) and not node.settings.bright_image


def _check_image(name: str, settings: Settings, nodes: set[str]) -> Iterator[Problem]:
    if others := [each for each in settings.platforms if each != NAME]:
        yield Problem(
            f"{name} is a software image, and {listed(others)} needs a running node.",
            f"Set provision_platforms: [bright] for {name}.",
        )
    if unknown := [each for each in settings.bright_nodes if each not in nodes]:
        yield Problem(
            f"provision_bright_nodes of {name} names {listed(unknown, most=5)}, which is no Bright "
            "node of the inventory.",
            "Correct the name, or add the host with provision_platforms: [bright].",
        )


def _check_node(name: str, settings: Settings) -> Iterator[Problem]:
    if given := [f"provision_{each}" for each in FOR_IMAGES if getattr(settings, each)]:
        yield Problem(
            f"{name} has {listed(given)}, but is no software image.",
            "Set provision_bright_image for it, or move that to the image's host.",
        )
    if settings.bright_modules and not settings.bright_check_image:
        yield Problem(
            f"{name} has provision_bright_modules, but no image to load them in.",
            "Set provision_bright_check_image to what `provision image build bright` pushed.",
        )


def _origin(image_host: Node, name: str) -> Origin:
    settings, driver = image_host.settings, image_host.facts.driver.libraries
    asked = settings.driver_version
    fits = driver is not None and (asked == "auto" or satisfies(driver, asked))
    counts = image_host.platform_facts(SoftwareImage).counts
    return Origin(
        folder=settings.bright_image or "",
        driver=driver,
        stays=fits and not settings.upgrade,
        count=counts.get(name, Count(silence="it was not asked")),
    )


def _compare_driver(node: Node, origin: Origin) -> Iterator[Finding]:
    loaded = node.facts.driver.loaded
    running = loaded.version if loaded else None
    if node.facts.gpus and running != origin.driver:
        yield warning(
            "bright-driver-differs",
            f"The node runs {f'driver {running}' if running else 'no driver'}, but its image "
            f"{origin.folder} has {origin.driver or 'none'}.",
            "Drain the node and reboot it in cmsh, which gives it the image's."
            if origin.driver
            else "Run provision on the image, or the node's next boot leaves it without one.",
        )


def check_against_image(node: Node) -> Iterator[Finding]:
    """Bright is asked on the head node, in the survey of the node's image."""
    origin, found = node.platform_constraints(Origin), len(node.facts.gpus)
    if origin is None:
        yield warning(
            "bright-unchecked",
            "The node's software image was not surveyed, so neither its driver nor Bright's count "
            "of GPUs is compared with the node's.",
            "Name the node in its image's provision_bright_nodes, and keep that host in the run.",
        )
        return
    yield from _compare_driver(node, origin)
    if origin.count.gpus is None:
        yield warning(
            "bright-unchecked",
            f"cmsh's sysinfo gave no count of the node's GPUs: {origin.count.silence}",
            "Run sysinfo for it in cmsh's device mode. Its name in the inventory must be Bright's.",
        )
    elif origin.count.gpus != found:
        yield error(
            "bright-gpu-count",
            f"Bright counts {counted(origin.count.gpus, 'GPU')}, and the node has {found}.",
            "See that DCGM runs on the node, restart its service cmd, and look at sysinfo in cmsh.",
        )


def image_name(folder: str) -> str:
    return folder.rpartition("/")[2]


def _plan_lock(node: Node, draft: Draft) -> None:
    """Bright copies no locked image to a node, so it is locked around all its other changes.

    Someone else's lock stays.
    """
    folder = node.settings.bright_image or ""
    try:
        ours = journal.entry(node.facts.journal, image_facts.SUBJECT, Locked)
    except journal.Unreadable as failure:
        draft.findings.append(failure.finding)
        return
    if not (draft.changes or ours) or "bright" not in node.facts.platforms:
        return
    seen, name = node.platform_facts(SoftwareImage).lock, image_name(folder)
    is_locked = seen.images.get(name) if seen else False
    if seen and is_locked is None:
        draft.findings.append(unlockable(folder, seen))
        return
    if ours and is_locked:
        draft.findings.append(stays_locked(folder))
    if draft.changes and not is_locked:
        summary = f"Lock the image {name} in cmsh, and wait for the nodes that are being installed"
        draft.changes.insert(0, Change(id=LOCK, summary=summary))
    if ours or not is_locked:
        draft.change(UNLOCK, f"Unlock the image {name}, once it is verified")


def unlockable(folder: str, seen: ImageLock) -> Finding:
    why = seen.silence or f"`islocked` lists no image {image_name(folder)}"
    return lock_failed(f"{folder} cannot be locked, so a node could boot from half a change: {why}")


def lock_failed(message: str) -> Finding:
    return error(
        "bright-lock-failed",
        message,
        'See that `cmsh -c "softwareimage; islocked"` works for root on the head node, and that '
        "the image has the name of its folder there.",
    )


def stays_locked(folder: str) -> Finding:
    return warning(
        STAYS_LOCKED,
        f"provision holds {folder} locked, so a node that boots from it waits.",
        "Run provision until the image is verified, which unlocks it. To release it as it is, run "
        f'`cmsh -c "softwareimage; unlock {image_name(folder)}"`.',
    )


PLATFORM = Bright()
