"""Docker on a node without a GPU, for a platform that runs containers there."""

from provisioner.planning.daemon import Daemon, plan_daemon
from provisioner.planning.docker import UNIT, check_answers, plan_packages
from provisioner.planning.engine import has_docker_snap
from provisioner.planning.images import plan_images
from provisioner.planning.model import Draft, Node, System
from provisioner.planning.site import plan_site
from provisioner.planning.steps import VerifyStep


def plan_plain_docker(node: Node, draft: Draft, installable: bool = True) -> None:
    """It does its work once, however many platforms ask."""
    if draft.verify:
        return
    if installable and node.system and not has_docker_snap(node.facts):
        _plan_engine(node, node.system, draft)
    draft.findings += check_answers(node)
    draft.verify = plan_images(node, VerifyStep(image=node.settings.test_image, tests={}), draft)


def _plan_engine(node: Node, system: System, draft: Draft) -> None:
    facts = node.facts
    plan_site(node, system, draft)
    installs = plan_packages(node, system, draft)
    process = facts.engines.docker.process
    daemon = Daemon("docker", "Docker", UNIT, installs, facts.docker.running, process)
    step = plan_daemon(node, daemon, False, (), draft)
    if step.acts:
        draft.steps["containers"] = step.model_copy(
            update={"reload": bool(step.files or step.obsolete)}
        )
