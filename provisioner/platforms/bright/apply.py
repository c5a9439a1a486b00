"""Lock a software image in cmsh while it changes, verify it, and check its nodes."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from provisioner.node import journal
from provisioner.node.platforms import bright
from provisioner.outcome import Finding, State, error, has_error, warning
from provisioner.planning.model import Node, Plan
from provisioner.planning.plan import plan_node
from provisioner.platforms.bright import plan
from provisioner.platforms.bright.facts import (
    SUBJECT,
    ImageLock,
    Locked,
    SoftwareImage,
    parse_lock,
    parse_transfers,
)
from provisioner.platforms.bright.plan import STAYS_LOCKED, UNLOCK, Hardware, equipped, image_name
from provisioner.platforms.frameworks.apply import CHECKS, run_check
from provisioner.stages import on_node
from provisioner.stages.drain.base import DrainContext
from provisioner.stages.drain.guard import Wait
from provisioner.stages.outcomes import describe, end, errors_in, half_changed, not_converged
from provisioner.stages.platforms import Stage
from provisioner.stages.remote_call import RemoteCall
from provisioner.stages.state import Record
from provisioner.survey.raw import shaped
from provisioner.survey.sections import Command
from provisioner.wording import host_ranges, listed

# Not --volume, which would make an empty /cm/shared on a node that lacks it.
SHARED = ("--mount", "type=bind,source=/cm/shared,target=/cm/shared,readonly")
LOGIN = ("bash", "--login", "-c")
NOT_LOADED = "Not loaded: the module"


class Bright(Stage):
    def check(self, record: Record, call: RemoteCall) -> Iterator[Finding]:
        yield from plan.check_against_image(record.node())
        if record.settings.bright_check_image:
            yield _run_light_image(record, call, record.settings.bright_check_image)


def _run_light_image(record: Record, call: RemoteCall, image: str) -> Finding:
    name = record.settings.bright_framework
    loads = "".join(
        f"module load {each} || {{ echo '{NOT_LOADED} {each}.' >&2; exit 1; }}; "
        for each in record.settings.bright_modules
    )
    finding = run_check(record, call, name, image, SHARED, CHECKS[name].command(LOGIN, loads))
    if NOT_LOADED not in finding.message:
        return finding
    return error(
        "bright-module-missing",
        finding.message,
        "Give provision_bright_modules as `module avail` lists them on the node, each after those "
        "that it needs. The image must be one that `provision image build bright` made.",
    )


def lock(
    record: Record, context: DrainContext, checkpoint: Callable[[Record], Record]
) -> tuple[Record, str]:
    """Lock the image, and wait for copies to nodes that began before. As `Wait.until_idle`.

    `checkpoint` saves a record, so that the lock is named even if the head node is lost.
    """
    if all(change.id == UNLOCK for change in record.known_plan.changes):
        return record, ""
    image = Image(record, context.call)
    if not image.is_locked():
        image.note(changing=image.entry is not None and image.entry.changing)
        if failure := image.set_lock(True):
            image.abandon()
            return end(record, State.BLOCKED, failure), ""
    if image.entry:
        record = checkpoint(record.with_replaced([STAYS_LOCKED], plan.stays_locked(image.folder)))
    wait = Wait(context.store, context.stopping, f"A change of {image.folder} for {record.name}")
    record, waiting = wait.until_idle(record, image.transfers)
    if record.final:
        return record.with_replaced([STAYS_LOCKED]) if image.abandon() else record, ""
    if image.entry and not waiting:
        image.note(changing=True)
    return record, waiting


class Image:
    """Every method may raise RemoteError or ParseError."""

    def __init__(self, record: Record, call: RemoteCall) -> None:
        self.call, self.limit = call, record.settings.survey_timeout
        self.folder = record.settings.bright_image or ""
        self.name = image_name(self.folder)
        found = call(journal.load, {"subject": SUBJECT}, self.limit)
        self.entry = None if found is None else shaped(Locked, found)
        """The journal's entry, which exists only for a lock of provision's own."""

    def is_locked(self) -> bool:
        return bool(self._locks().images.get(self.name))

    def transfers(self) -> list[str]:
        return parse_transfers(self._cmsh("provisioningstatus"))

    def note(self, changing: bool) -> None:
        self.entry = Locked(format=1, changing=changing)
        entry = self.entry.model_dump(exclude={"age"})
        self.call(journal.save, {"subject": SUBJECT, "entry": entry}, self.limit)

    def set_lock(self, wanted: bool) -> Finding | None:
        """Returns what went wrong, by what `islocked` says afterwards."""
        verb = "lock" if wanted else "unlock"
        done, seen = self._cmsh(f"{verb} {self.name}"), self._locks()
        if seen.images.get(self.name) is wanted:
            return None
        if wanted and self.name not in seen.images:
            return plan.unlockable(self.folder, seen)
        return plan.lock_failed(f"cmsh did not {verb} the image {self.name}: {done.complaint}")

    def unlock(self) -> Finding | None:
        failure = self.set_lock(False)
        if failure is None:
            self.call(journal.clear, {"subject": SUBJECT}, self.limit)
        return failure

    def abandon(self) -> bool:
        """Unlock it, unless some run has begun to change it. Returns whether that was done."""
        return self.entry is not None and not self.entry.changing and self.unlock() is None

    def _locks(self) -> ImageLock:
        return parse_lock(self._cmsh("islocked"))

    def _cmsh(self, command: str) -> Command:
        arguments = {"command": command, "deadline": self.limit}
        return shaped(Command, self.call(bright.software_image, arguments, 2 * self.limit))


def verify(record: Record, call: RemoteCall) -> Record:
    planned = record.known_plan
    facts = on_node.facts_of(on_node.raw_survey(record, call), record.settings)
    node = replace(record.node(), facts=facts, settings=planned.settled, dry_run=None)
    node = equipped(node, node.platform_constraints(Hardware) or Hardware())
    again = plan_node(node)
    left = {change.id for change in again.changes}
    if record.mode == "apply":
        own = tuple(each for each in again.changes if each.id not in (plan.LOCK, UNLOCK))
        again = again.model_copy(update={"changes": own})
    found = errors_in(again.findings)
    found = found or list(_check_module(node, planned)) or list(_unfinished(record, again))
    is_edited = any(change.id != UNLOCK for change in planned.changes)
    if not has_error(found) and UNLOCK in left:
        if refusal := _would_boot_without_gpus(node) or Image(record, call).unlock():
            found.append(refusal)
        else:
            left.remove(UNLOCK)
            findings = tuple(each for each in planned.findings if each.code != STAYS_LOCKED)
            planned = planned.model_copy(update={"findings": findings})
    applied = tuple(change.id for change in planned.changes if change.id not in left)
    state = State.FAILED if has_error(found) else State.CHANGED if planned.changes else State.OK
    if state is State.CHANGED:
        found.append(_next_steps(record))
        state = State.PENDING if UNLOCK in left else state
    elif is_edited:
        found.append(half_changed(record.settings.bright_image or ""))
    outcome = describe(state, facts, planned.model_copy(update={"repairs": ()}), *found)
    outcome = outcome.model_copy(update={"applied": applied})
    return record.changed(facts=facts).finish(outcome)


def _check_module(node: Node, planned: Plan) -> Iterator[Finding]:
    driver, asked = node.facts.driver, node.settings.kernel_version
    kernel = node.facts.kernels.running if asked in ("keep", "latest") else asked
    module = driver.built.get(kernel)
    if node.settings.driver_source != "none" and not (
        module and module.version == driver.libraries
    ):
        yield error(
            "module-not-built",
            f"The image's kernel, {kernel}, has no module of driver "
            f"{driver.libraries or planned.wanted_driver}.",
            "Run provision on the image before any node boots from it.",
        )


def _would_boot_without_gpus(node: Node) -> Finding | None:
    """The driver can be for a new kernel, of which Bright has yet to be told."""
    driver, kernel = node.facts.driver, node.platform_facts(SoftwareImage).kernel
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
    if record.mode == "verify":
        summaries = listed((f'"{change.summary}"' for change in again.changes), most=5)
        yield error("bright-image-behind", f"The image still needs {summaries}.", "Run provision.")
    else:
        yield not_converged("the image", again.changes, "Something in the image", most=5)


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


STAGE = Bright()
