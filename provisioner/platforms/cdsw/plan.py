"""Cloudera Data Science Workbench: the restart that puts cdsw.conf into effect, master first."""

from collections.abc import Mapping
from typing import Any, ClassVar

from provisioner.node.platforms.cdsw import CONFIG, JOURNAL
from provisioner.outcome import Disruption, Finding, error, warning
from provisioner.planning.model import Draft, Node, Plan
from provisioner.planning.platforms import ClusterSteps, Member, Phase, Platform
from provisioner.platforms.cdsw import config
from provisioner.platforms.cdsw.config import CONFIG_CHANGE, CdswStep, install_of
from provisioner.platforms.cdsw.facts import Install, Workbench, parse_workbench
from provisioner.settings.model import Settings
from provisioner.survey.journal import Scheduler
from provisioner.survey.raw import Survey
from provisioner.value import Value
from provisioner.wording import host_ranges

RESTART, REJOIN = "cdsw-restart", "cdsw-rejoin"
# From this release on, `cdsw stop` takes a worker out of the cluster. Before it, `reset` does.
STOP_LEAVES = (1, 6)


class RestartStep(Value):
    """Put a changed cdsw.conf into effect."""

    verbs: tuple[str, ...]
    """The `cdsw` commands to run."""
    hosts: tuple[str, ...] = ()
    """For the master: the nodes whose sessions must have ended."""


class Awaited(Value):
    """The nodes that must have been verified before this one may restart."""

    names: tuple[str, ...]
    deployment: tuple[str, ...] = ()
    """All nodes of the deployment, also those outside --limit."""


class Peer(Value):
    hostname: str
    gpus: int
    is_master: bool


class Verified(Value):
    """The deployment's nodes that have passed their own checks, and not failed since."""

    peers: dict[str, Peer]
    changed: bool
    """Whether the run has changed one of them, so that CDSW may need time."""


class Cdsw(Platform):
    name = "cdsw"
    steps: ClassVar[Mapping[Phase, type[Value]]] = {
        "main": CdswStep,
        "lead": RestartStep,
        "join": RestartStep,
    }
    needs_survey = False
    is_one_deployment = True

    def survey(self, settings: Settings) -> dict[str, Any]:
        return {}

    def facts(self, survey: Survey) -> Workbench:
        return parse_workbench(survey)

    def agree(
        self,
        nodes: Mapping[str, Node],
        plans: Mapping[str, Plan],
        outside: Mapping[str, Node],
        all_seen: bool,
    ) -> dict[str, Value]:
        driver, findings = config.deployment_driver(nodes, plans, outside)
        findings += config.check_master({**nodes, **outside}, all_seen)
        agreed = config.Agreed(driver=driver, findings=findings)
        return {name: agreed for name, node in nodes.items() if findings or not node.facts.gpus}

    def plan_node(self, node: Node, driver: str | None, draft: Draft) -> CdswStep | None:
        return config.plan_cdsw(node, driver, draft)

    def owns_pods(self, node: Node) -> bool:
        return install_of(node) is not None

    def schedulers(self, node: Node) -> tuple[Scheduler, ...]:
        install = install_of(node)
        return ("cdsw",) if install and install.running and install.cordons else ()

    def rolls_back(self, node: Node) -> bool:
        return not self.lasting_changes(node)

    def lasting_changes(self, node: Node) -> tuple[str, ...]:
        """Its nodes share one driver, and a change to its config takes a restart of them all."""
        install = install_of(node)
        return (CONFIG_CHANGE,) if install and install.running else ()

    def constrain(
        self, nodes: Mapping[str, Node], members: Mapping[str, Member]
    ) -> dict[str, Value]:
        """Until the master has restarted, it and every node of the change are awaited."""
        installs = {name: each for name, node in nodes.items() if (each := install_of(node))}
        master = next((name for name, each in installs.items() if each.is_master), None)
        paths = {name: config.library_path(nodes[name]) for name in installs}
        # A node that failed in an earlier run can have the new config already.
        due = {name for name, each in installs.items() if name == master or each.owes_restart}
        return {
            name: Awaited(
                names=tuple(n for n in paths if n in due or paths[n] != path),
                deployment=tuple(members),
            )
            for name, path in paths.items()
            if master and (installs[master].owes_restart or paths[master] != path)
        }

    def attends(self, node: Node) -> bool:
        return install_of(node) is not None

    def plan_cluster(self, node: Node, draft: Draft) -> ClusterSteps:
        install = install_of(node)
        assert install is not None
        if install.restart == "unreadable":
            message = f"{JOURNAL} is damaged, or a later release of provision wrote it."
            fix = "Use that release; or see that CDSW runs on the node, and remove the file."
            draft.findings.append(error("cdsw-journal-unreadable", message, fix))
        elif not (install.running or install.is_interrupted):
            draft.findings.append(warning("cdsw-not-running", *not_running(install)))
        elif install.owes_restart or draft.plans(CONFIG_CHANGE):
            return _plan_restart(node, install, draft)
        elif install.stale:
            finding = warning(
                "cdsw-config-newer",
                f"Someone has written {CONFIG} since CDSW started. provision restarts CDSW only "
                "for changes of its own.",
                "If a setting was changed, restart CDSW when its sessions may end. "
                "`provision verify` shows whether CDSW has the GPUs.",
            )
            draft.findings.append(finding)
        return ClusterSteps()


def _plan_restart(node: Node, install: Install, draft: Draft) -> ClusterSteps:
    if obstacle := _obstacle(node, install):
        draft.findings.append(obstacle)
        return ClusterSteps()
    why = (
        "to finish a change that was cut short"
        if install.is_interrupted
        else "for its new cdsw.conf"
    )
    if install.is_master:
        summary = f"Run `cdsw restart` on the master {why}, once no node has a session or job"
        draft.change(RESTART, summary, Disruption.RESTART)
        constraints = node.platform_constraints(Awaited)
        hosts = constraints.deployment if constraints else ()
        return ClusterSteps(lead=RestartStep(verbs=("restart",), hosts=hosts))
    assert install.release is not None
    leave = "stop" if install.release >= STOP_LEAVES else "reset"
    summary = f"Run `cdsw {leave}` and `cdsw join` {why}, once the node has no session or job"
    draft.change(REJOIN, summary, Disruption.RESTART)
    return ClusterSteps(join=RestartStep(verbs=(leave, "join")))


def _obstacle(node: Node, install: Install) -> Finding | None:
    if install.parcel:
        return warning("cdsw-manager-restart", *manager_restart())
    if not (install.release or install.is_master):
        return error(
            "cdsw-release-unknown",
            "`cdsw version` names no release, and the command to leave the cluster depends on it.",
            "Run `cdsw version` on the node, and repair CDSW's package.",
        )
    awaited, verified = node.platform_constraints(Awaited), node.cluster(Verified)
    if awaited and verified and (missing := set(awaited.names) - set(verified.peers)):
        return error(
            "cdsw-window-open",
            f"The node is verified, but CDSW was not restarted: {host_ranges(missing)} did not "
            "get that far.",
            "See to that, and run provision again: it carries on from here.",
        )
    return None


def not_running(install: Install) -> tuple[str, str]:
    """A message and its fix."""
    start = "start" if (install.release or STOP_LEAVES) >= STOP_LEAVES else "init"
    how = f"with `cdsw {start if install.is_master else 'join'}`"
    return (
        "CDSW is not running on the node, and provision starts only what it has stopped.",
        f"Start it {'in Cloudera Manager' if install.parcel else how}, and run provision again.",
    )


def manager_restart() -> tuple[str, str]:
    """A message and its fix."""
    return (
        "CDSW comes from a parcel, so only Cloudera Manager can put its GPU settings into effect.",
        "In the CDSW service's Configuration, tick Enable GPU Support and, if it has a library "
        f"path, enter the NVIDIA_LIBRARY_PATH of {CONFIG}. Restart the service, then run "
        "`provision verify`.",
    )


PLATFORM = Cdsw()
