"""Cloudera Data Science Workbench: the driver volume, and one cdsw.conf for the deployment."""

from collections.abc import Mapping

from provisioner.outcome import Finding, error, info, warning
from provisioner.planning.mig_layout import in_mig_mode
from provisioner.planning.model import Draft, Node, Plan
from provisioner.planning.steps import CdswStep
from provisioner.survey.cdsw import CONFIG, VOLUMES
from provisioner.versions import is_exact
from provisioner.wording import grouped, host_ranges, listed

CONFIG_CHANGE = "cdsw-config"


def plan_cdsw(node: Node, driver: str | None, draft: Draft) -> CdswStep | None:
    """`driver` is the version that this node will have."""
    facts = node.facts
    draft.findings += node.advice.cdsw_findings
    if partitioned := in_mig_mode(node):
        draft.findings.append(
            error(
                "cdsw-gpu-unsupported",
                f"CDSW does not support MIG, and GPU {listed(partitioned)} would be in MIG mode.",
                "Set provision_mig: off, or take cdsw out of this node's provision_platforms.",
            )
        )
    asked = node.settings.driver_version
    version = (
        driver if facts.gpus else node.advice.cdsw_driver or (asked if is_exact(asked) else None)
    )
    current = facts.cdsw.config or {}
    if version is None:
        configured = current.get("NVIDIA_GPU_ENABLE") == "true" and current.get(
            "NVIDIA_LIBRARY_PATH"
        )
        if not (facts.gpus or configured or node.advice.cdsw_findings):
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

    path = f"{VOLUMES}/{version}"
    volume = path if facts.gpus and version not in facts.cdsw.volumes else None
    if volume:
        draft.change("cdsw-volume", f"Build CDSW's driver volume for {version}")
    wanted = {"NVIDIA_GPU_ENABLE": "true", "NVIDIA_LIBRARY_PATH": f"{path}/"}
    assignments = {key: value for key, value in wanted.items() if current.get(key) != value}
    if assignments:
        draft.change(CONFIG_CHANGE, f"Set {listed(assignments)} in {CONFIG}")
        draft.findings.append(_restart_note(exists=facts.cdsw.config is not None))
    if not (volume or assignments):
        return None
    return CdswStep(volume=volume, config_path=CONFIG, assignments=assignments)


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
        "(`cdsw stop` from 1.7) and `cdsw join` on each worker.",
    )


def deployment_driver(
    members: Mapping[str, Node], plans: Mapping[str, Plan]
) -> tuple[str | None, tuple[Finding, ...]]:
    """The one driver version of a deployment, or why there is none.

    A blocked node has no say, so that it does not stop the others, unless all are blocked.
    """
    gpu_nodes = {name: node for name, node in members.items() if node.facts.gpus}
    able = {name: node for name, node in gpu_nodes.items() if not plans[name].blocked}
    wanted = {name: plans[name].wanted_driver for name in able} or {
        name: node.facts.driver.libraries for name, node in gpu_nodes.items()
    }
    versions = grouped((name, each) for name, each in wanted.items() if each and is_exact(each))
    models = grouped(
        (name, model)
        for name, node in able.items()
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
                "Set one exact provision_driver_version for the whole deployment.",
            )
        )
    return (None if findings else next(iter(versions), None)), tuple(findings)


def left_behind(names: list[str], limited: bool) -> Finding:
    """For the nodes whose cdsw.conf changes in a run that does not reach the whole deployment."""
    where = [host_ranges(names)] * bool(names) + ["any CDSW node outside --limit"] * limited
    return warning(
        "cdsw-config-differs",
        f"cdsw.conf must be the same on every node, and this run leaves out {listed(where)}.",
        "Run provision on those nodes too before you restart CDSW.",
    )


def _spread(nodes_by_value: Mapping[str, list[str]]) -> str:
    return listed(
        f"{value} on {host_ranges(names)}" for value, names in sorted(nodes_by_value.items())
    )
