"""What Ansible needs of a node: a recent Python, and a login shell that prints nothing."""

from provisioner.outcome import Change, error, info
from provisioner.planning.model import Draft, DryRunRequest, Node
from provisioner.planning.packages import from_bundle
from provisioner.planning.packages.dry_run import lacks_dependency
from provisioner.planning.packages.manager import manager_of
from provisioner.planning.packages.site import route
from provisioner.steps import Argv, Artifact, PackagesStep, Preflight
from provisioner.wording import listed

OLDEST_PYTHON = (3, 9)


def newer_python(node: Node) -> str | None:
    """The package to install for Ansible, if the node needs one and its system has one."""
    too_old = max(node.facts.site.pythons.values(), default=OLDEST_PYTHON) < OLDEST_PYTHON
    return node.system.family.traits.newer_python if node.system and too_old else None


def python_command(node: Node) -> dict[str, Argv]:
    """The install of Python, for the dry run to say which files it needs from a bundle."""
    package = newer_python(node) if node.bundle else None
    return {"python": manager_of(node).install(package)} if package else {}


def plan_python(node: Node, draft: Draft) -> str | None:
    """Returns the interpreter for Ansible's modules, if the survey's will not do."""
    pythons = node.facts.site.pythons
    fit = [path for path, version in pythons.items() if version >= OLDEST_PYTHON]
    if not pythons or not draft.changes or fit[:1] == list(pythons)[:1]:
        return None
    if fit:
        return max(fit, key=pythons.__getitem__)

    have, need = (".".join(map(str, each)) for each in (max(pythons.values()), OLDEST_PYTHON))
    message = f"The node's Python is {have}, and Ansible's modules need {need}."
    package = newer_python(node)
    if node.system is None or package is None:
        fix = f"Install Python {need} or newer on the node, as /usr/bin/python3.N."
        draft.findings.append(error("python-too-old", message, fix))
        return None
    draft.repair("python-too-old", message, f"installs {package} beside it")
    draft.changes.insert(0, Change(id="python", summary=f"Install {package} for Ansible"))
    step = draft.steps.get("packages")
    step = step if isinstance(step, PackagesStep) else PackagesStep(files=())
    preflight = step.preflight or Preflight(
        lock_timeout=node.settings.package_lock_timeout, route=route(node)
    )
    command = from_bundle.confined(node, manager_of(node).install(package))
    preflight = preflight.model_copy(update={"python": command})
    artifacts = tuple(dict.fromkeys((*step.artifacts, *_from_bundle(node, draft))))
    draft.steps["packages"] = step.model_copy(
        update={"preflight": preflight, "artifacts": artifacts}
    )
    return f"/usr/bin/{package}"


def _from_bundle(node: Node, draft: Draft) -> list[Artifact]:
    if not node.bundle:
        return []
    draft.findings.extend(from_bundle.check_system(node))
    if node.dry_run is None:
        commands, index = python_command(node), from_bundle.index(node)
        own = DryRunRequest(keys={}, files={}, query=(), commands=commands, index=index)
        draft.request = draft.request or own
    elif failure := node.dry_run.simulation("python").failure:
        draft.findings.append(lacks_dependency(node, node.bundle, failure))
    artifacts = from_bundle.artifacts(node, ["python"])
    draft.findings.extend(from_bundle.check_artifacts(node, artifacts))
    return artifacts


def note_shell(node: Node, draft: Draft) -> None:
    site = node.facts.site
    noexec = [p for p in ("/tmp", "/var/tmp") if p in site.disks and site.disks[p].noexec]
    quirks = ["a login prints text of its own"] if site.greeting else []
    quirks += [f"{place} is mounted noexec" for place in noexec]
    if site.greeting_like_json and draft.changes:
        draft.findings.append(
            error(
                "remote-shell-unfit",
                "A login prints a line that starts with {, which Ansible takes for the answer of "
                "its module.",
                "Have the login shell's start-up files print only on a terminal.",
            )
        )
    elif quirks:
        draft.findings.append(
            info(
                "remote-shell-unfit",
                f"On this node {listed(quirks)}, which can break scp, sftp and other playbooks.",
                "provision itself is not affected. See `provision explain remote-shell-unfit`.",
            )
        )
