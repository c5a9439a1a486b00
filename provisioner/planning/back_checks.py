"""Which point a node goes back to, whether it can, and what the operator should know then."""

from collections.abc import Iterator

from provisioner.node.points import POINTS, REPLACED
from provisioner.outcome import Finding, error, info, warning
from provisioner.planning import module_options
from provisioner.planning.containers import unmanaged_tests
from provisioner.planning.docker import docker_tests
from provisioner.planning.engine import engine_in_use
from provisioner.planning.health import plan_health
from provisioner.planning.history import history_of, is_undone
from provisioner.planning.model import Draft, Node
from provisioner.planning.steps import VerifyStep
from provisioner.planning.toolkit import installed_toolkit
from provisioner.settings.model import Settings
from provisioner.survey.history import History, Point, WayBack, time_of
from provisioner.survey.journal import Unreadable
from provisioner.versions import satisfies
from provisioner.wording import listed


def point_for(history: History, settings: Settings, asked: bool) -> Point | None:
    """`asked` is true under `provision rollback`. Any run finishes a rollback that was begun."""
    last = history.last
    if last and last.state == "returning":
        return last if asked or not settings.retry else None
    # So that the same command, run again, does not undo a second change.
    stays = is_undone(history) and not settings.rollback_further
    return last if asked and not stays else None


def check_point(node: Node, way: WayBack) -> Iterator[Finding]:
    point, differences = way.point, way.differences
    try:
        history = history_of(node.facts)
    except Unreadable as failure:
        yield failure.finding
        return
    lost = [path for path, each in differences.files.items() if each.differs and each.lost]
    if point is None:
        yield _nothing_to_undo(history, node.settings)
    elif differences.failure or lost:
        cause = differences.failure or f"{POINTS} has no whole copy of {listed(lost, most=3)}"
        yield error(
            "rollback-unavailable",
            f"What was kept of the change of {point.day} cannot be used: {cause}.",
            "Name the earlier versions in the settings, and run provision"
            + (" with --retry." if point.state == "returning" else "."),
        )
    elif point.first and point.state != "returning" and not node.settings.rollback_uninstall:
        what = "container toolkit" if point.before.worked else "driver"
        yield error(
            "rollback-would-uninstall",
            f"The last change, of {point.day}, gave the node its first {what}. To undo it would "
            "leave the node without one.",
            "Leave the node out with --limit, or give --uninstall if that is what you want.",
        )


def _nothing_to_undo(history: History, settings: Settings) -> Finding:
    if older := point_for(history, settings, asked=True):
        return info(
            "nothing-to-roll-back",
            "The run that is being undone did not change this node. Its last change, by the run "
            f"of {time_of(older.run_id)}, stays.",
            "To undo that too, name only such nodes with --limit, or give --each.",
        )
    if history.undone is None:
        return warning(
            "nothing-to-roll-back",
            "The node keeps no record of a change to its packages or files.",
            "To give it an earlier version, name that in the settings and run provision.",
        )
    earlier = history.last
    return info(
        "nothing-to-roll-back",
        f"The run of {time_of(history.undone_run or history.undone)} has been undone already.",
        f"--further also undoes the run of {time_of(earlier.run_id)}."
        if earlier
        else "No earlier state is kept. To go further, name the versions in the settings.",
    )


def leaves_a_trace(node: Node) -> bool:
    """Whether the change got as far as what it tries. A failed download says nothing of that."""
    way, facts = node.facts.way_back, node.facts
    assert way is not None
    assert way.point is not None
    differences, before = way.differences, way.point.before
    moved = (facts.driver.libraries, facts.kernels.running) != (before.driver, before.kernel)
    return moved or bool(differences.packages) or module_options.PATH in differences.files


def verification(node: Node, way: WayBack) -> VerifyStep:
    step = VerifyStep(image=node.settings.test_image, tests={})
    if not way.should_work:
        return step
    containers = way.point.before.containers if way.point else _has_runtime(node)
    if containers and node.settings.engine != "none":
        step = unmanaged_tests(node).model_copy(update={"images": None})
        if engine_in_use(node) == "docker":  # which the change may have left down
            step = step.model_copy(update={"tests": docker_tests(cdi=False)})
    return step.model_copy(update={"gpus": plan_health(node, None, False, Draft())})


def _has_runtime(node: Node) -> bool:
    """An earlier rollback may have taken it out of Docker's config."""
    daemon = node.facts.docker.daemon
    in_docker = daemon is not None and "nvidia" in daemon.runtimes
    return bool(installed_toolkit(node)) and (in_docker or engine_in_use(node) != "docker")


def kernel_stays(wanted: str, boots: str, installed: bool) -> Finding:
    why = f"The boot loader starts {boots}, which the change did not install"
    return warning(
        "rollback-partial",
        f"The node will not go back to kernel {wanted}. "
        f"{why if installed else 'That is no longer installed'}.",
        f"Name {wanted}'s menu entry in GRUB_DEFAULT in /etc/default/grub, run update-grub "
        "and reboot."
        if installed
        else f"Set provision_kernel_version: {wanted}, and run provision.",
    )


def notes(node: Node, way: WayBack, point: Point) -> Iterator[Finding]:
    edited = sorted(path for path, each in way.differences.files.items() if each.edited)
    if edited:
        yield warning(
            "rollback-replaces-edits",
            f"A rollback undoes the edits made to {listed(edited)} since the change.",
            f"It first copies what is there to {REPLACED}/{point.id} on the node. Take from "
            "that what you still want.",
        )
    if point.beyond:
        summaries = listed(f'"{each}"' for each in point.beyond)
        yield warning(
            "rollback-partial",
            f"A rollback does not undo {summaries}.",
            "Give the settings their earlier values, and run provision.",
        )
    if point.cause is None:
        yield _settings_ahead(node.settings, point)


def _settings_ahead(settings: Settings, point: Point) -> Finding:
    before, fixes = point.before, []
    driver, toolkit = settings.driver_version, settings.toolkit_version
    if before.driver and driver != "auto" and not satisfies(before.driver, driver):
        fixes.append(f'provision_driver_version: "{before.driver}"')
    if before.toolkit and toolkit != "auto" and not satisfies(before.toolkit, toolkit):
        fixes.append(f'provision_toolkit_version: "{before.toolkit}"')
    if "kernel" in point.tries and settings.kernel_version not in ("keep", before.kernel):
        fixes.append("provision_kernel_version: keep")
    if settings.upgrade and point.tries.keys() & {"driver", "toolkit"}:
        fixes.append("provision_upgrade: false")
    if settings.os_update and "os" in point.tries:
        fixes.append("provision_os_update: false")
    platforms = f" That also brings {listed(settings.platforms)} in line." * bool(
        settings.platforms
    )
    if fixes:
        return warning(
            "settings-ahead",
            "The settings still ask for what a rollback takes away, so the next run of provision "
            "would bring it back.",
            f"Set {listed(fixes)}, and run provision.{platforms}",
        )
    return info(
        "settings-ahead",
        "A rollback leaves the settings as they are, and the next run of provision follows them.",
        f"See with `provision plan` what that run would do.{platforms}",
    )
