"""Verify a software image, as far as that goes without booting it."""

from collections.abc import Iterator
from dataclasses import replace

from provisioner.outcome import Finding, Severity, State, error, has_error, warning
from provisioner.planning.model import Node, Plan
from provisioner.planning.node import plan_node
from provisioner.planning.platforms.bright_image import NAME, Hardware, equipped
from provisioner.planning.platforms.bright_lock import LOCK, STAYS_LOCKED, UNLOCK, image_name
from provisioner.stages import visits
from provisioner.stages.call import Call
from provisioner.stages.outcomes import describe, half_changed
from provisioner.stages.platforms.bright_lock import Image
from provisioner.stages.store import Record
from provisioner.survey.bright import SoftwareImage
from provisioner.wording import host_ranges, listed


def verify(record: Record, call: Call) -> Record:
    plan = record.plan
    assert plan is not None
    facts = visits.facts_of(visits.raw_survey(record, call), record.settings)
    node = replace(record.node(), facts=facts, settings=plan.settled, offers=None)
    node = equipped(node, node.platform_advice(NAME, Hardware) or Hardware())
    again = plan_node(node)
    left = {change.id for change in again.changes}
    if record.mode == "apply":
        own = tuple(each for each in again.changes if each.id not in (LOCK, UNLOCK))
        again = again.model_copy(update={"changes": own})
    found = [each for each in again.findings if each.severity is Severity.ERROR]
    found = found or list(_check_module(node, plan)) or list(_unfinished(record, again))
    is_edited = any(change.id != UNLOCK for change in plan.changes)
    if not has_error(found) and UNLOCK in left:
        if refusal := _would_boot_without_gpus(node) or Image(record, call).unlock():
            found.append(refusal)
        else:
            left.remove(UNLOCK)
            said = tuple(each for each in plan.findings if each.code != STAYS_LOCKED)
            plan = plan.model_copy(update={"findings": said})
    applied = tuple(change.id for change in plan.changes if change.id not in left)
    state = State.FAILED if has_error(found) else State.CHANGED if plan.changes else State.OK
    if state is State.CHANGED:
        found.append(_next_steps(record))
        state = State.PENDING if UNLOCK in left else state
    elif is_edited:
        found.append(half_changed(record.settings.bright_image or ""))
    outcome = describe(state, facts, plan.model_copy(update={"repairs": ()}), *found)
    outcome = outcome.model_copy(update={"applied": applied})
    return record.changed(facts=facts, outcome=outcome, final=True)


def _check_module(node: Node, plan: Plan) -> Iterator[Finding]:
    driver, asked = node.facts.driver, node.settings.kernel_version
    kernel = node.facts.kernels.running if asked in ("keep", "latest") else asked
    module = driver.built.get(kernel)
    if node.settings.driver_source != "none" and not (
        module and module.version == driver.libraries
    ):
        yield error(
            "module-not-built",
            f"The image's kernel, {kernel}, has no module of driver "
            f"{driver.libraries or plan.wanted_driver}.",
            "Run provision on the image before any node boots from it.",
        )


def _would_boot_without_gpus(node: Node) -> Finding | None:
    """The driver can be for a new kernel, of which Bright has yet to be told."""
    driver, kernel = node.facts.driver, node.platform_facts(NAME, SoftwareImage).kernel
    module = driver.built.get(kernel or "")
    works = module is not None and module.version == driver.libraries
    if works or kernel is None or node.settings.driver_source == "none":
        return None
    return warning(
        "bright-kernel-differs",
        f"The image stays locked: Bright boots it with {kernel}, which has no module of driver "
        f"{driver.libraries}.",
        "Set the image's kernelversion in cmsh, and run provision again.",
    )


def _unfinished(record: Record, again: Plan) -> Iterator[Finding]:
    if not again.changes:
        return
    summaries = listed((f'"{change.summary}"' for change in again.changes), most=5)
    if record.mode == "verify":
        yield error("bright-image-behind", f"The image still needs {summaries}.", "Run provision.")
    else:
        yield error(
            "not-converged",
            f"Every step ran, yet the image still needs {summaries}.",
            "Something in the image undoes or refuses this. The log has each step's output.",
        )


def _next_steps(record: Record) -> Finding:
    folder, nodes = record.settings.bright_image or "", record.settings.bright_nodes
    image = f"softwareimage; use {image_name(folder)}"
    names = ",".join(each.partition(".")[0] for each in nodes) or "NODES"
    return warning(
        "bright-image-changed",
        f"{folder} has changed, and nothing has yet changed on "
        f"{host_ranges(nodes) or 'its nodes'}.",
        f'On the head node run `cmsh -c "{image}; createramdisk -w; updateprovisioners"`. Drain '
        f'the nodes, run `cmsh -c "device; reboot -n {names}"`, and then `provision verify`. '
        "`imageupdate -w` will do only for a node that runs the image's driver and kernel already.",
    )
