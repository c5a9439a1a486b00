"""Which container engine serves a node."""

from provisioner.outcome import error, warning
from provisioner.planning.model import Draft, Node
from provisioner.survey.facts import Facts


def choose_engine(node: Node, draft: Draft) -> str:
    """'docker' or 'none'. Another engine blocks the node."""
    engine: str = node.settings.engine
    if engine == "auto":
        engine = _engine_in_use(node.facts)
    if engine in ("enroot", "apptainer"):
        draft.findings.append(
            warning(
                "engine-none",
                f"{engine.title()} serves this node, so no engine is installed and no test "
                "container runs.",
                "Set provision_engine: docker to add Docker, or none to accept this.",
            )
        )
    elif engine not in ("docker", "none"):
        draft.findings.append(
            error(
                "engine-unsupported",
                f"This node's engine is {engine}, which this release cannot configure.",
                "Set provision_engine: docker to add Docker, or none for the driver alone.",
            )
        )
    return "docker" if engine == "docker" else "none"


def has_docker(facts: Facts) -> bool:
    return "dockerd" in facts.programs or facts.docker.running or facts.docker_snap


def _engine_in_use(facts: Facts) -> str:
    if facts.kubelet_endpoint is not None:
        named = (name for name in ("docker", "crio") if name in facts.kubelet_endpoint)
        return next(named, "containerd")
    if has_docker(facts):
        return "docker"
    # Debian installs containerd along with Docker, and leaves it when Docker is removed.
    others = ("podman", "crio", "containerd", "enroot", "apptainer")
    return next((name for name in others if name in facts.programs), "docker")
