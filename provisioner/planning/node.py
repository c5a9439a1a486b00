"""One node's plan: each subject adds its part to a draft."""

from provisioner.outcome import Disruption, has_error
from provisioner.planning import kernel
from provisioner.planning.cdsw import plan_cdsw
from provisioner.planning.docker import UNIT as DOCKER
from provisioner.planning.docker import docker_tests, plan_docker, uses_cdi
from provisioner.planning.driver import plan_driver, plan_services
from provisioner.planning.driver_choice import (
    Refusal,
    check_choice,
    check_source,
    choose_driver,
    source_of,
)
from provisioner.planning.driver_packages import plan_driver_packages
from provisioner.planning.engine import choose_engine
from provisioner.planning.model import Draft, Node, Plan, Question, System
from provisioner.planning.steps import ActivateStep, RebootStep, Steps, VerifyStep
from provisioner.planning.support import check_gpu_node, check_node
from provisioner.planning.toolkit import installed_toolkit, plan_cdi, plan_toolkit
from provisioner.planning.transaction import plan_transaction
from provisioner.value import Value
from provisioner.verify.gpus import check_driver
from provisioner.versions import is_exact
from provisioner.wording import listed

REBOOT = "reboot"


def plan_node(node: Node) -> Plan:
    return _Planner(node).plan()


class _Planner:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.draft = Draft()
        self.steps: dict[str, Value | None] = {}
        self.question: Question | None = None
        self.wanted: str | None = None
        self.restart: tuple[str, ...] = ()
        self.start: tuple[str, ...] = ()
        self.cdi_specs: tuple[str, ...] = ()
        self.verify = VerifyStep(image=node.settings.test_image, tests={})

    @property
    def exact(self) -> str | None:
        """The driver's version, once that is known."""
        return self.wanted if self.wanted and is_exact(self.wanted) else None

    def plan(self) -> Plan:
        node, draft = self.node, self.draft
        draft.findings.extend(check_node(node))
        if node.facts.gpus:
            self._gpu_node()
        if "cdsw" in node.settings.platforms:
            self.steps["cdsw"] = plan_cdsw(node, self.exact, draft)
        self._bring_into_service()

        blocked = has_error(draft.findings)
        steps = {} if blocked or self.question else self.steps
        # What follows from a change is beside the point when there will be none.
        findings = [f for f in draft.findings if not (blocked and f.severity == "info")]
        return Plan(
            changes=() if blocked else tuple(draft.changes),
            findings=tuple(dict.fromkeys(findings)),
            steps=Steps.model_validate({**steps, "verify": self.verify}),
            wanted_driver=self.wanted,
            question=None if blocked else self.question,
            settled=node.settings.model_copy(
                update={"upgrade": False, "os_update": False, **draft.settled}
            ),
        )

    def _gpu_node(self) -> None:
        node, draft = self.node, self.draft
        draft.findings.extend(check_gpu_node(node))
        system = node.system
        if system is None:
            if node.settings.driver_source == "none":
                self._unmanaged_driver()
            daemon = node.facts.docker.daemon
            if daemon and node.settings.engine in ("auto", "docker"):
                self.verify = self.verify.model_copy(update={"tests": docker_tests(cdi=False)})
            return

        draft.findings.extend(check_source(node))
        kernel.plan_os_update(node, draft)
        containers = choose_engine(node, draft) == "docker"
        self._driver(system, kernel.plan_kernel_version(node, draft), containers)
        if containers:
            self._containers(system)
        self.steps["packages"], self.question = plan_transaction(node, system, draft)

    def _unmanaged_driver(self) -> None:
        node = self.node
        asked = node.settings.driver_version
        wanted = None if asked == "auto" else asked
        findings = list(check_driver(node.facts, node.catalog, wanted))
        self.draft.findings += findings
        loaded = node.facts.driver.loaded
        self.wanted = loaded.version if loaded and not findings else wanted

    def _driver(self, system: System, kernels: tuple[str, ...], cdi: bool) -> None:
        node, draft = self.node, self.draft
        source = source_of(node)
        if source is None:
            if node.settings.driver_source != "runfile":
                self._unmanaged_driver()
            return
        try:
            choice = choose_driver(node, system, source)
        except Refusal as refusal:
            draft.findings += refusal.findings
            self.wanted = refusal.wanted
            return
        draft.findings.extend(check_choice(node, choice))

        # Listed as they happen: the kernel is made ready, then the driver arrives.
        position = len(draft.changes)
        target = plan_driver_packages(node, system, choice, kernels, draft)
        driver_changes, draft.changes[position:] = draft.changes[position:], []
        if target.installs or node.facts.driver.dkms:
            kernel.plan_build_tools(node, kernels, draft)
        self.steps["kernel"] = kernel.plan_blacklist(node, kernels, draft)
        draft.changes += driver_changes
        self.steps["driver"] = plan_driver(node, target, kernels, cdi, draft)
        self.restart, self.start = plan_services(node, draft)
        self.wanted = target.version or choice.wish

        # A driver that is to stay as it is must be working already.
        loaded = node.facts.driver.loaded
        stays = loaded and loaded.matches(target.version, target.flavour) and not target.installs
        if stays and not node.facts.kernels.rivals_loaded:
            draft.findings.extend(check_driver(node.facts, node.catalog, self.wanted))

    def _containers(self, system: System) -> None:
        node, draft = self.node, self.draft
        refresh_units = plan_toolkit(node, system, draft)
        self.steps["containers"] = plan_docker(node, system, refresh_units, draft)
        at_boot = bool(refresh_units) or source_of(node) is not None
        self.cdi_specs = plan_cdi(node, self.exact, at_boot, draft)
        self.verify = self.verify.model_copy(update={"tests": docker_tests(uses_cdi(node))})
        if draft.reboot_reasons:
            self.start += (DOCKER,)  # SSH comes back before Docker does

    def _bring_into_service(self) -> None:
        node, draft = self.node, self.draft
        if self._reload_may_strip_gpus():
            draft.change(
                "systemd-reload",
                "Let systemd reload, which can take the GPUs from running containers",
                Disruption.RESTART,
            )
        if draft.reboot_reasons:
            draft.change(REBOOT, f"Reboot to {listed(draft.reboot_reasons)}", Disruption.REBOOT)
            self.steps["reboot"] = RebootStep(timeout=node.settings.reboot_timeout)
        if self.restart or self.start or self.cdi_specs:
            self.steps["activate"] = ActivateStep(
                restart=self.restart, start=self.start, cdi_specs=self.cdi_specs
            )

    def _reload_may_strip_gpus(self) -> bool:
        """Installing a package or enabling a unit reloads systemd."""
        facts, changes = self.node.facts, self.draft.changes
        enables = any(change.id in ("driver-boot", "docker-enable") for change in changes)
        return bool(
            (enables or self.draft.needs.install)
            and facts.runs_containers
            and facts.driver.loaded
            and installed_toolkit(self.node)
            and all(change.disruption is Disruption.NONE for change in changes)
        )
