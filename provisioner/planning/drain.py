"""Who has to let go of a node before its change, and what work the change would end."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from provisioner.outcome import Change, Finding, error, warning
from provisioner.planning import cdsw, mig
from provisioner.planning.consent import is_disturbing, work_on
from provisioner.planning.model import REBOOT, Draft, Node
from provisioner.planning.platforms.kubernetes_eviction import harms_pods
from provisioner.planning.steps.drain import DrainStep, Harm
from provisioner.survey import journal
from provisioner.survey.drain import SUBJECT, Drained, Hold, Scheduler
from provisioner.wording import listed

DRAIN, RESUME = "drain", "resume"
STILL_DRAINED = "node-still-drained"
OWN_COMMANDS = "provision_drain_command and provision_resume_command"
TITLES: dict[Scheduler, str] = {
    "slurm": "Slurm",
    "kubernetes": "Kubernetes",
    "determined": "Determined",
    "commands": "the site's scheduler",
}
# By the daemon's name in survey.system.SCHEDULERS.
BUILT_IN: dict[str, Scheduler] = {
    "determined-agen": "determined",
    "k3s-agent": "kubernetes",
    "k3s-server": "kubernetes",
    "kubelet": "kubernetes",
    "kubelite": "kubernetes",
    "slurmd": "slurm",
}
# Any other disturbing change takes the GPUs away. A CRI runtime's containers outlive its restart.
HARMS: dict[str, tuple[Harm, ...]] = {
    "containerd-restart": (),
    "crio-restart": (),
    "docker-restart": ("docker",),
    "memlock-restart": ("docker",),
    "os-update": ("docker",),
    "systemd-reload": ("gpu-containers",),
}
# Where the plan has a reboot, these do not happen without it.
WITH_THE_REBOOT = (
    REBOOT,
    mig.CHANGE,
    "fabric-manager-restart",
    "fabric-manager-start",
    "memlock-restart",
)
OF_A_REBOOT: tuple[Harm, ...] = ("gpus", "containers")


def plan_drain(node: Node, draft: Draft, of_cluster: Sequence[Change]) -> None:
    """Last of all: it puts its changes around the node's own."""
    if node.settings.bright_image:
        return
    try:
        earlier = journal.entry(node.facts.journal, SUBJECT, Drained)
    except journal.Unreadable as failure:
        draft.findings.append(failure.finding)
        return
    own = [change for change in draft.changes if change not in of_cluster]
    ids = [change.id for change in own if is_disturbing(change)]
    step = _step(node, ids, earlier, draft) if ids else None
    if earlier:
        draft.findings += still_drained("An earlier run drained the node", earlier.holds)
        step = step or DrainStep(drains=False, schedulers=earlier.schedulers)
    if step is None:
        return
    before = [Change(id=DRAIN, summary=_summary(node, step))] * step.drains
    when = "after the last batch, with its new GPUs" if step.new_devices else "once it is verified"
    back = f"Put the node back into service in {titles(step.schedulers)}, {when}"
    if earlier and not step.drains and all(hold.theirs for hold in earlier.holds):
        back = "End an earlier run's drain, and leave the node as someone else has drained it"
    after = [Change(id=RESUME, summary=back)] * bool(step.schedulers)
    draft.changes[:] = [*before, *own, *after, *of_cluster]
    draft.steps["drain"] = step


def _step(node: Node, ids: list[str], earlier: Drained | None, draft: Draft) -> DrainStep | None:
    facts, settings = node.facts, node.settings
    # The survey cannot see every scheduler, and an idle node can be given work at any moment.
    if not (work_on(facts) or earlier or (settings.drain_command and facts.driver.loaded)):
        return None
    daemons = list(_daemons(node))
    found: list[Scheduler] = [BUILT_IN[name] for name in daemons if name in BUILT_IN]
    if not harms_pods(facts, ids):
        found = [each for each in found if each != "kubernetes"]
    if settings.drain_command:
        found = ["commands"]
    elif unknown := [name for name in daemons if name not in BUILT_IN]:
        draft.findings.append(
            error(
                "drain-impossible",
                f"The node runs {listed(unknown)}, and provision knows no way to drain that.",
                f"Set {OWN_COMMANDS}, or drain the node and stop that daemon.",
            )
        )
    schedulers = tuple(dict.fromkeys((*found, *(earlier.schedulers if earlier else ()))))
    at_once = [id for id in ids if REBOOT not in ids or id not in WITH_THE_REBOOT]
    harms = tuple(dict.fromkeys(harm for id in at_once for harm in HARMS.get(id, ("gpus",))))
    if not (schedulers or harms or REBOOT in ids):
        return None
    told = {"slurm", "determined"}.intersection(schedulers, settings.platforms)
    return DrainStep(
        drains=True,
        schedulers=schedulers,
        harms=harms,
        new_devices=bool(told) and draft.plans(mig.CHANGE),
        only_for_reboot=not at_once,
    )


def runs_cdsw(node: Node) -> bool:
    return "cdsw" in node.settings.platforms and cdsw.install_of(node) is not None


def _daemons(node: Node) -> Iterator[str]:
    """CDSW's kubelet is its own, and `cdsw restart` sees to it."""
    for name in node.facts.schedulers:
        if name != "kubelet" or not runs_cdsw(node):
            yield name
    if any("determined-agent" in each.image for each in node.facts.engines.docker.containers or ()):
        yield "determined-agen"


def _summary(node: Node, step: DrainStep) -> str:
    wait = f"up to {node.settings.drain_timeout} s for"
    force = ", then end what no scheduler owns" if step.schedulers else ", then end it"
    if step.schedulers:
        summary = f"Drain the node in {titles(step.schedulers)}, and wait {wait} its work"
    else:
        summary = f"Wait {wait} the work that these changes would end"
    return summary + force * node.settings.force


def titles(schedulers: Iterable[Scheduler]) -> str:
    return listed(TITLES[each] for each in dict.fromkeys(schedulers))


def by_hand(holds: Iterable[Hold]) -> str:
    """What puts the node back."""
    ways = {
        "slurm": "`scontrol update NodeName={} State=RESUME`",
        "kubernetes": "`kubectl uncordon {}`",
        "determined": "`det agent enable {}`",
        "commands": "your resume command for {}",
    }
    return listed(ways[hold.scheduler].format(shlex.quote(hold.name)) for hold in holds)


def still_drained(why: str, holds: Sequence[Hold]) -> Iterator[Finding]:
    if ours := [hold for hold in holds if not hold.theirs]:
        yield warning(
            "node-still-drained",
            f"{why}. It takes no work from {titles(hold.scheduler for hold in ours)}.",
            "Run provision until the node is verified, which puts it back. To put it back as it "
            f"is, run {by_hand(ours)}.",
        )
