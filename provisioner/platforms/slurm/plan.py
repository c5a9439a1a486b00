"""Slurm: gres.conf and each node's Gres, on a cluster that exists."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from provisioner.node.platforms import slurm_change
from provisioner.outcome import Disruption, Severity, has_error
from provisioner.planning.model import Draft, Node
from provisioner.planning.platforms import ClusterSteps, Member, Phase, Platform
from provisioner.platforms.slurm import tasks
from provisioner.platforms.slurm.conf import fold, gres_text
from provisioner.platforms.slurm.facts import MISCOUNT, Slurm, parse_slurm
from provisioner.platforms.slurm.gres import Edits
from provisioner.platforms.slurm.tasks import NAME, ObservedHost, Task, is_unsettled
from provisioner.settings.model import Settings
from provisioner.survey import journal
from provisioner.value import Value
from provisioner.wording import listed

# From this release on, `scontrol reconfigure` starts the daemons anew, and keeps the old ones if
# that fails. Before it, a new GresTypes or Type needs a restart.
RECONFIGURES_ALL = (23, 11)
# A node that Slurm has drained for its GPU count. The reason alone can outlast the drain.
DRAINED = rf"(?ms)State=\S*DRAIN.*Reason={MISCOUNT} *(\[[^\n]*\])? *$"


class Control(Value):
    edits: Edits
    restart: bool
    idle: tuple[str, ...]
    """The nodes whose GPUs no job may have."""
    tried_on: tuple[str, ...]
    """The hosts whose slurmd must have taken the edits."""


class LeadStep(Value):
    """Have the nodes try the new files, then give them to the controller."""

    trial: Edits | None = None
    """The edits that this node's slurmd is to read in a copy."""
    control: Control | None = None
    """What to do as the controller."""


class JoinStep(Value):
    """Give a host the new files, and have its slurmd register."""

    edits: Edits
    """The edits of the host's own copies."""
    slurmd: Literal["restart", "reload"] | None
    """What systemctl is to do."""
    drains: str | None
    """A pattern for a drain that is to be lifted."""
    held: str
    """The operator's reason for a drain, which then takes the place of that one."""
    idle: tuple[str, ...] = ()
    """The node, if its GPUs must be free of jobs and no controller has checked that."""


class SlurmPlatform(Platform):
    name = NAME
    steps: ClassVar[Mapping[Phase, type[Value]]] = {"lead": LeadStep, "join": JoinStep}

    def survey(self, settings: Settings) -> dict[str, Any]:
        return {"conf": settings.slurm_conf, "name": settings.slurm_node_name}

    def parse(self, collected: object) -> Slurm:
        return parse_slurm(collected)

    def constrain(
        self, nodes: Mapping[str, Node], members: Mapping[str, Member]
    ) -> dict[str, Value]:
        return dict(tasks.constrain(nodes))

    def cluster_of(self, node: Node) -> str:
        return node.platform_facts(Slurm).cluster

    def plan_cluster(self, node: Node, draft: Draft) -> ClusterSteps:
        own, task = node.platform_facts(Slurm), task_of(node)
        draft.findings += task.findings
        if has_error(task.findings):
            # Nodes that count on this controller must not change their copies without it.
            return ClusterSteps(lead=LeadStep() if task.changing else None)
        if task.needs and task.by_hand:
            # An error now would keep the driver from the node. The last check raises it to one.
            finding = tasks.lines_needed(task.by_hand, task.needs)
            draft.findings.append(finding.model_copy(update={"severity": Severity.WARNING}))
            return ClusterSteps()
        if node.facts.site.image_manager:
            return ClusterSteps()
        edits, awaits = (Edits(), "") if own.configless else (task.edits, task.awaits)
        if edits or awaits:
            files = listed(edits.files) or "Slurm's files"
            later = f", once the driver lists those of {awaits}" if awaits else ""
            draft.change("slurm-config", f"Put the cluster's GPUs into {files}{later}")
        control = _plan_control(own, task, draft) if task.leads else None
        join = _plan_join(node, own, task, Edits() if task.leads else edits, draft)
        trial = task.edits if task.needs and own.conf else None
        lead = LeadStep(trial=trial, control=control) if trial or control else None
        return ClusterSteps(lead=lead, join=join)


def task_of(node: Node) -> Task:
    return node.platform_constraints(Task) or tasks.constrain({"": node})[""]


def held(node: Node, own: Slurm) -> str:
    """Why the operator has drained the node."""
    seen = own.registration
    earlier = (node.cluster(ObservedHost) or ObservedHost()).held
    if seen is None or seen.held or not seen.miscounted:
        return seen.held if seen else ""
    # Slurm has written its own reason over any other.
    entries = node.facts.journal
    noted = str(entries.get(slurm_change.REASON, {}).get("reason", ""))
    if journal.SUBJECT in entries:
        holds = entries[journal.SUBJECT].get("holds", ())
        theirs = "".join(each.get("theirs", "") for each in holds if each.get("name") == own.name)
        if not re.fullmatch(MISCOUNT, theirs):
            return theirs or journal.REASON
    return next((each for each in (earlier, noted) if each and each != journal.REASON), "")


def _plan_control(own: Slurm, task: Task, draft: Draft) -> Control | None:
    if not (task.edits or task.changing or task.awaits):
        return None
    restart = (own.version or (0, 0)) < RECONFIGURES_ALL
    draft.change(
        "slurm-controller",
        f"{'Restart' if restart else 'Reconfigure'} slurmctld"
        + (f", for {fold(task.changing.values())}" if task.changing else ""),
        Disruption.RESTART if restart else Disruption.NONE,
    )
    idle, hosts = tuple(task.changing.values()), tuple(task.changing)
    return Control(edits=task.edits, restart=restart, idle=idle, tried_on=hosts)


def _plan_join(node: Node, own: Slurm, task: Task, edits: Edits, draft: Draft) -> JoinStep | None:
    seen, reason, runs = own.registration, held(node, own), "slurmd" in own.daemons
    # A slurmd that was stopped on a drained node is the operator's to start.
    restart = bool(task.gpus) and (bool(task.needs) or task.stale if runs else not reason)
    miscounted = bool(task.gpus and seen and seen.miscounted)
    # slurmd comes back from a reboot before its devices do, and may then end or miscount.
    if restart or miscounted or is_unsettled(node) or (task.gpus and draft.loads_anew):
        what = f"{own.name} with Slurm" + (f" as {gres_text(task.gpus)}" if task.gpus else "")
        resume = ", and resume it" if miscounted and not reason else ""
        disturbs = Disruption.RESTART if restart and seen and seen.busy else Disruption.NONE
        draft.change("slurm-register", f"Register {what}{resume}", disturbs)
    if miscounted and not reason and seen:
        message = f"Slurm has drained the node: {seen.reason}."
        draft.repair("slurm-gpu-count", message, "resumes the node once the count is right")
    if not (edits or restart or miscounted):
        return None
    return JoinStep(
        edits=edits,
        slurmd="restart" if restart else "reload" if edits and runs else None,
        drains=DRAINED if restart or miscounted else None,
        held=reason,
        idle=(str(own.name),) if task.needs and not task.led else (),
    )


PLATFORM = SlurmPlatform()
