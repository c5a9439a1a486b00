"""Before a node is drained: download all that its install needs, and refuse it if that fails."""

import contextlib
from collections.abc import Mapping
from typing import Any

from provisioner.errors import ParseError
from provisioner.node import detached
from provisioner.node import fetch as node_fetch
from provisioner.node.fetch import INSTALL_DEADLINE
from provisioner.node.packages import lists
from provisioner.node.packages.downloads import STALLED
from provisioner.node.packages.sandbox import DOWNLOAD_DEADLINE, UPDATE_DEADLINE
from provisioner.outcome import Finding, State, error
from provisioner.planning.fleet.sharing import download_bytes
from provisioner.planning.packages import transaction
from provisioner.planning.packages.site import unreachable
from provisioner.stages import sharing
from provisioner.stages.delivery import deliver
from provisioner.stages.diagnosis import step_failure
from provisioner.stages.remote_call import NodeFunction, RemoteCall, RemoteError
from provisioner.stages.state import Record, Store
from provisioner.steps import Download, Preflight
from provisioner.survey.dnf import dnf_complaint
from provisioner.survey.raw import RawPreflight, shaped
from provisioner.survey.sections import Command
from provisioner.value import Value
from provisioner.wording import part_of

WAIT = 10
"""The seconds of one call."""
VARIABLE = "__provision_lists"
"""Set while the command plans before it asks for approval. It names the shared package lists."""


class _Progress(Value):
    received: int = 0
    answer: dict[str, Any] | None = None
    failure: str | None = None


def follow(
    record: Record,
    call: RemoteCall,
    function: NodeFunction,
    arguments: Mapping[str, object],
    limit: int,
) -> tuple[Record, object | None]:
    """The answer is None while the download goes on. `limit` is for all of it, in an image."""
    if record.settings.bright_image:  # in which every process ends with its call
        return record, call(function, arguments, limit)
    assert record.owner is not None
    name = function.__name__
    given = {"id": f"{record.owner.run}-{name}", "seconds": WAIT, "name": name}
    limit = 2 * WAIT + record.settings.survey_timeout
    progress = shaped(_Progress, call(node_fetch.follow, given | {"arguments": arguments}, limit))
    if progress.failure:
        message = f"The node's download did not finish: {progress.failure}."
        raise RemoteError(State.BLOCKED, error("step-failed", message, "Run provision again."))
    received = progress.received if progress.answer is None else None
    return record.changed(received=received), progress.answer


def stop(record: Record, call: RemoteCall) -> Record:
    with contextlib.suppress(RemoteError, ParseError):  # then it ends by itself
        call(detached.stop_download, {"seconds": WAIT}, WAIT + record.settings.survey_timeout)
    return record.changed(received=None)


def waiting(record: Record) -> dict[str, str]:
    """For a task's result. The playbook repeats the task for as long as this has words."""
    if record.received is None or record.final:
        return {"provision_waiting": ""}
    return {"provision_waiting": _how_far(record, record.received)}


def _how_far(record: Record, received: int) -> str:
    if not received:
        holder = record.facts.site.lock_holder if record.facts and is_due(record) else None
        first = f", once {holder} has freed the package lock" if holder else ""
        return f"Waiting for the download to begin{first}"
    is_planned = is_due(record)  # and not the packages for a rollback
    size = download_bytes(record.node(), record.known_plan) if is_planned else 0
    if received > size:  # a server need not give a size, and package lists may be fetched too
        return f"Downloading: {received / 1e6:,.1f} MB so far"
    return f"Downloading: {part_of(received, size)}"


def preflight(record: Record, call: RemoteCall) -> Record:
    """The last remote call before a node's first change, which can still refuse the node."""
    step = record.consent.steps.packages
    assert step is not None
    asked = step.preflight
    assert asked is not None
    limit = record.settings.survey_timeout + asked.lock_timeout
    limit += (DOWNLOAD_DEADLINE if asked.runfile else 0) + (INSTALL_DEADLINE if asked.python else 0)
    answer = call(node_fetch.prepare, asked.model_dump(), limit)
    check(record, asked, shaped(RawPreflight, answer))
    return record


def check(record: Record, asked: Preflight, raw: RawPreflight) -> None:
    """Raises RemoteError."""
    if raw.lock_holder:
        finding = error(
            "package-manager-busy",
            f"After {asked.lock_timeout} s, {raw.lock_holder} still holds the package lock.",
            "Let it finish, or raise provision_package_lock_timeout.",
        )
        raise RemoteError(State.BLOCKED, finding)
    download = raw.download or Command(status=1)
    if asked.runfile and (refusal := _check_download(record, asked.runfile, download)):
        raise RemoteError(State.BLOCKED, refusal)
    if raw.python and not raw.python.ok:
        state = State.FAILED if asked.edits or asked.runfile else State.BLOCKED
        raise RemoteError(state, _no_python(raw.python))


def _no_python(result: Command) -> Finding:
    return error(
        "python-too-old",
        f"A newer Python for Ansible could not be installed: {dnf_complaint(result)}",
        "Enable the AppStream repository of EL 8.10, or install python39 yourself.",
    )


def _check_download(record: Record, runfile: Download, result: Command) -> Finding | None:
    if not result.ok:
        message = f"The node could not download {runfile.url}: {result.complaint}."
        return unreachable(record.node(), runfile.url, message, "set provision_driver_runfile_url")
    if result.stdout in runfile.checksums:
        return None
    return error(
        "runfile-checksum-mismatch",
        f"{runfile.url} has the SHA-256 {result.stdout}, which is not the expected one. The "
        "download was deleted.",
        "Check that the URL and provision_driver_runfile_sha256 are of the same version and "
        "architecture.",
    )


class _Answer(Value):
    first: RawPreflight | None
    downloads: dict[str, Command]


def will_change(record: Record, variables: Mapping[str, Any]) -> bool:
    return record.mode not in ("plan", "verify") or VARIABLE in variables


def lists_of(record: Record, variables: Mapping[str, Any]) -> str | None:
    """The node's folder for this run's package lists. None if the run may leave nothing there."""
    if record.bundle or not (record.owner and will_change(record, variables)):
        return None
    return f"{lists.PREFIX}{variables.get(VARIABLE) or record.owner.run}"


def is_due(record: Record) -> bool:
    step = record.consent.steps.packages
    return bool(step and not step.fetched and (step.artifacts or step.preflight or step.fetch))


def shared_arguments(record: Record, store: Store) -> dict[str, object]:
    """Those of a download that do not say what the change itself needs."""
    point = record.known_plan.restore_point
    earlier = point.earlier if point else {}
    return {"kept": record.lists, "earlier": earlier, "peers": sharing.peers(record, store)}


def fetch(record: Record, call: RemoteCall, store: Store) -> Record:
    """To be called until it is no longer due. Raises RemoteError, with the node as it was."""
    step = record.consent.steps.packages
    assert step is not None
    if step.artifacts and record.received is None:
        deliver(record, call, step.artifacts, refused=State.BLOCKED, configure=True)
    first, packages = transaction.first(record.node(), step), transaction.packages(step)
    if first or packages:
        limit = record.settings.survey_timeout + 2 * (step.lock_timeout + UPDATE_DEADLINE)
        limit += DOWNLOAD_DEADLINE * (2 + len(packages.commands if packages else ()))
        record = sharing.join(record, call, store)
        arguments = shared_arguments(record, store) | {
            "first": first and first.model_dump(),
            "packages": packages and packages.model_dump(),
        }
        record, said = follow(record, call, node_fetch.fetch, arguments, limit)
        if said is None:
            return record
        answer = shaped(_Answer, said)
        if first and answer.first:
            check(record, first, answer.first)
        _check_packages(answer.downloads)
    fetched = transaction.fetched(record.node(), step, record.lists)
    return record.with_steps(record.consent.steps.model_copy(update={"packages": fetched}))


def _check_packages(results: Mapping[str, Command]) -> None:
    for name, result in results.items():
        if STALLED in result.stderr:
            finding = error(
                "repo-unreachable",
                f"The node cannot get its packages: {result.complaint}.",
                "Check the node's mirrors and its proxy, and run provision again: what has "
                "arrived is kept.",
            )
            raise RemoteError(State.BLOCKED, finding)
        if name == "python" and not result.ok:
            raise RemoteError(State.BLOCKED, _no_python(result))
        if not result.ok:
            raise RemoteError(State.BLOCKED, step_failure("Fetch the packages", dict(result)))


def tidy(record: Record, call: RemoteCall, kept: str) -> None:
    """A node that cannot be reached keeps its lists, which a later run removes."""
    step, state = record.consent.steps.packages, record.state
    settled = step and step.lists and state is State.CHANGED
    if not settled and state is not State.UNREACHABLE:
        arguments = {"folder": kept, "alone": record.locked}
        with contextlib.suppress(RemoteError, ParseError):
            call(lists.tidy, arguments, record.settings.survey_timeout)
