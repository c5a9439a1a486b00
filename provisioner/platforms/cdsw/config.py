"""Cloudera Data Science Workbench: the driver volume, and one cdsw.conf for the deployment."""

from collections.abc import Mapping

from provisioner.node.platforms.cdsw import CONFIG, JOURNAL, VOLUMES
from provisioner.outcome import Disruption, Finding, error, info, warning
from provisioner.planning.gpu.mig import in_mig_mode
from provisioner.planning.model import Draft, Node, Plan, platform_value
from provisioner.platforms.cdsw.facts import Install, Journal, Workbench
from provisioner.settings.model import Settings
from provisioner.steps import File
from provisioner.value import Value
from provisioner.versions import is_exact
from provisioner.wording import grouped, host_ranges, listed

CONFIG_CHANGE = "cdsw-config"


class CdswStep(Value):
    """Build CDSW's driver volume and point cdsw.conf at it."""

    volume: str | None
    """The folder of the volume to build."""
    config_path: str
    """CDSW's config file."""
    assignments: dict[str, str]
    """The values to set in it."""
    journal: File | None = None
    """Written first, where CDSW runs and so will have to restart."""


class Agreed(Value):
    """What follows from the plans of all nodes of the deployment."""

    driver: str | None = None
    findings: tuple[Finding, ...] = ()


def _workbench(node: Node) -> Workbench:
    """Empty for a node that a request describes, or that has left the deployment."""
    return platform_value(node.facts.platforms, Workbench) or Workbench()


def install_of(node: Node) -> Install | None:
    return _workbench(node).install


def library_path(node: Node) -> str | None:
    """The driver volume that the node's cdsw.conf puts to use."""
    config = _workbench(node).config or {}
    return config.get("NVIDIA_LIBRARY_PATH") if config.get("NVIDIA_GPU_ENABLE") == "true" else None


def volume_of(version: str) -> str:
    """The driver volume's folder, as cdsw.conf names it."""
    return f"{VOLUMES}/{version}/"


def plan_cdsw(node: Node, driver: str | None, draft: Draft) -> CdswStep | None:
    """`driver` is the version that this node will have."""
    facts, own = node.facts, _workbench(node)
    agreed = node.agreement(Agreed) or Agreed()
    draft.findings += agreed.findings
    if partitioned := in_mig_mode(node):
        draft.findings.append(
            error(
                "cdsw-gpu-unsupported",
                f"CDSW does not support MIG, and GPU {listed(partitioned)} would be in MIG mode.",
                "Set provision_mig: off, or take cdsw out of this node's provision_platforms.",
            )
        )
    asked = node.settings.driver_version
    version = driver if facts.gpus else agreed.driver or (asked if is_exact(asked) else None)
    current = own.config or {}
    if version is None:
        if not (facts.gpus or library_path(node) or agreed.findings):
            draft.findings.append(
                error(
                    "cdsw-driver-unknown",
                    "cdsw.conf must name the GPU nodes' driver version, and no CDSW node in this "
                    "run has a GPU and a driver to take it from.",
                    "Include a working GPU node in the run, or set provision_driver_version to "
                    "the exact version.",
                )
            )
        return None

    path = volume_of(version)
    volume = path.rstrip("/") if facts.gpus and version not in own.volumes else None
    if volume:
        draft.change("cdsw-volume", f"Build CDSW's driver volume for {version}")
    wanted = {"NVIDIA_GPU_ENABLE": "true", "NVIDIA_LIBRARY_PATH": path}
    assignments = {key: value for key, value in wanted.items() if current.get(key) != value}
    install = install_of(node)
    # After a reboot CDSW can read the old config, and start its kubelet only after the new one.
    needs_restart = assignments and install and install.running and not install.parcel
    if assignments:
        # It commits the node to a restart, so it waits for the sessions that this would end.
        disruption = Disruption.RESTART if needs_restart else Disruption.NONE
        draft.change(CONFIG_CHANGE, f"Set {listed(assignments)} in {CONFIG}", disruption)
    if assignments and not install:
        draft.findings.append(_restart_note(exists=own.config is not None))
    settings = node.settings
    named = settings.cdsw_engine_image or settings.cdsw_projects
    if assignments or named or settings.cdsw_max_gpus is not None:
        draft.findings.append(_engine_steps(settings))
    if not (volume or assignments):
        return None
    begun = Journal(format=1, restart="begun").model_dump_json()
    return CdswStep(
        volume=volume,
        config_path=CONFIG,
        assignments=assignments,
        journal=File(path=JOURNAL, content=f"{begun}\n") if needs_restart else None,
    )


def _engine_steps(settings: Settings) -> Finding:
    image = settings.cdsw_engine_image or "the image from `provision image build cdsw`"
    most = "1 or more" if settings.cdsw_max_gpus is None else settings.cdsw_max_gpus
    projects = listed(settings.cdsw_projects, most=len(settings.cdsw_projects))
    return info(
        "cdsw-engine-steps",
        "Sessions get GPUs only after these steps, for which CDSW documents no API.",
        "As a site administrator, open Admin > Engines, and (1) set Maximum GPUs per Session/Job "
        f"to {most}, (2) under Engine Images add {image}, (3) click Update. (4) In "
        f"{projects or 'each project that needs GPUs'}, open Settings > Engines, and select that "
        "image under Engine Image.",
    )


def _restart_note(exists: bool) -> Finding:
    if not exists:
        return warning(
            "cdsw-not-installed",
            f"{CONFIG} did not exist, so it gets only the two GPU settings.",
            "Install CDSW and fill in the rest of the file, then run provision again.",
        )
    return info(
        "cdsw-restart-needed",
        "CDSW reads a changed cdsw.conf only when it starts.",
        "Once it is changed, run `cdsw restart` on the master, then `cdsw reset` "
        "(`cdsw stop` from 1.6) and `cdsw join` on each worker.",
    )


def deployment_driver(
    members: Mapping[str, Node], plans: Mapping[str, Plan], outside: Mapping[str, Node]
) -> tuple[str | None, tuple[Finding, ...]]:
    """The one driver version of a deployment, or why there is none.

    A blocked node is ignored, so that it does not stop the others, unless all are blocked. For a
    node `outside` the run, both its installed driver and the one that its settings name count.
    """
    gpu_nodes = {name: node for name, node in members.items() if node.facts.gpus}
    unblocked = {name: node for name, node in gpu_nodes.items() if not plans[name].blocked}
    wanted = {name: plans[name].wanted_driver for name in unblocked} or {
        name: node.facts.driver.libraries for name, node in gpu_nodes.items()
    }
    others = {name: node for name, node in outside.items() if node.facts.gpus}
    theirs = dict.fromkeys(
        (name, each)
        for name, node in others.items()
        for each in (node.facts.driver.libraries, node.settings.driver_version)
    )
    versions = grouped(
        (name, each) for name, each in (*wanted.items(), *theirs) if each and is_exact(each)
    )
    models = grouped(
        (name, model)
        for name, node in (unblocked | others).items()
        for model in {node.catalog.gpus.name(gpu.device_id) for gpu in node.facts.gpus}
    )

    findings = []
    if len(models) > 1:
        findings.append(
            error(
                "cdsw-gpu-unsupported",
                f"CDSW allows one GPU model in a deployment, but there is {_spread(models)}.",
                "Take cdsw out of provision_platforms for all but one model's nodes.",
            )
        )
    if len(versions) > 1:
        findings.append(
            error(
                "cdsw-drivers-differ",
                f"cdsw.conf names one driver, but the nodes would have {_spread(versions)}.",
                "Set one exact provision_driver_version for the whole deployment"
                + (", and change it in one run, without --limit." if others else "."),
            )
        )
    return (None if findings else next(iter(versions), None)), tuple(findings)


def check_master(members: Mapping[str, Node], all_seen: bool) -> tuple[Finding, ...]:
    """The master is the node that has the address in MASTER_IP."""
    installs = {name: each for name, node in members.items() if (each := install_of(node))}
    named = grouped((name, each.master_ip) for name, each in installs.items() if each.master_ip)
    masters = [name for name, each in installs.items() if each.is_master]
    if len(named) > 1 or len(masters) > 1:
        found = (
            f"MASTER_IP is {_spread(named)}"
            if len(named) > 1
            else f"{host_ranges(masters)} all have the address in MASTER_IP"
        )
        fix = f"Make {CONFIG} the same on every node, and give each deployment its own inventory."
        return (error("cdsw-two-masters", f"CDSW has one master, but {found}.", fix),)
    if all_seen and not masters and (named or any(each.running for each in installs.values())):
        finding = error(
            "cdsw-no-master",
            f"No node of the inventory is CDSW's master: MASTER_IP is {listed(named) or 'empty'}.",
            "Add the master to the inventory, with cdsw in its provision_platforms, or correct "
            f"MASTER_IP in {CONFIG}.",
        )
        return (finding,)
    return ()


def left_behind(names: list[str], limited: bool) -> Finding:
    """For the nodes whose cdsw.conf changes in a run that does not reach the whole deployment."""
    where = [host_ranges(names)] if names else []
    if limited:
        where.append("any CDSW node outside --limit")
    return warning(
        "cdsw-config-differs",
        f"cdsw.conf must be the same on every node, and this run leaves out {listed(where)}.",
        "Run provision on those nodes too before you restart CDSW.",
    )


def _spread(nodes_by_value: Mapping[str, list[str]]) -> str:
    return listed(
        f"{value} on {host_ranges(names)}" for value, names in sorted(nodes_by_value.items())
    )
