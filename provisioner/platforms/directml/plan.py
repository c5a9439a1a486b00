"""DirectML in WSL: a user's Python environment with PyTorch or TensorFlow, on any vendor's GPU."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import Field

from provisioner.errors import Problem
from provisioner.outcome import Finding, error
from provisioner.planning.model import Draft, Node
from provisioner.planning.packages.site import plan_site, proxy_environment
from provisioner.planning.platforms import Member, Phase, Platform
from provisioner.platforms.directml.facts import Environment, Python
from provisioner.settings.model import Settings
from provisioner.steps import Argv, Artifact
from provisioner.survey.raw import shaped
from provisioner.value import Value
from provisioner.wording import host_ranges


@dataclass(frozen=True)
class Framework:
    title: str
    requirements: tuple[str, ...]
    """The first is pinned, and tells whether an environment has the framework."""
    pythons: tuple[str, ...]
    """The Python versions that it has wheels for, the newest first."""
    device: str
    """How it names a DirectML device, before the index."""
    debs: tuple[str, ...] = ()


# The bounds keep out what came later and breaks the import.
FRAMEWORKS = {
    "pytorch": Framework(
        "PyTorch for DirectML",
        ("torch-directml==0.2.5.dev240914",),
        ("3.12", "3.11", "3.10", "3.9", "3.8"),
        "privateuseone:",
        ("libblas3", "liblapack3", "libomp5"),
    ),
    "tensorflow": Framework(
        "TensorFlow 2 for DirectML",
        ("tensorflow-directml-plugin==0.4.0.dev230202", "numpy<2"),
        ("3.10", "3.9", "3.8", "3.7"),
        "device:GPU:",
    ),
    "tensorflow1": Framework(
        "TensorFlow 1 for DirectML",
        ("tensorflow-directml==1.15.8", "protobuf<3.21"),
        ("3.7", "3.6"),
        "device:DML:",
    ),
}


def _choose_python(node: Node, seen: Environment, framework: Framework, draft: Draft) -> str | None:
    """None if there is none, or while the package manager has yet to answer."""
    found, given = seen.interpreters, node.settings.directml_python
    usable = [each for each in found if each.version in framework.pythons]
    if ready := [each for each in usable if each.makes_venvs or seen.is_venv]:
        return ready[0].path
    if seen.is_venv:
        fix = "Move that environment away, or name another folder in provision_directml_path."
        draft.findings.append(_unsuitable(framework, _fault(found, "it has none"), fix))
        return None
    if given:
        why = _fault(found, f"{given} does not exist")
        draft.findings.append(_unsuitable(framework, why, "Correct provision_directml_python."))
        return None

    # An interpreter that is there, and lacks only venv, comes first.
    versions = dict.fromkeys((*(each.version for each in usable), *framework.pythons))
    name = node.system.family.traits.python_with_venv if node.system else None
    packages = {version: name.format(version=version) for version in versions} if name else {}
    for version, package in packages.items():
        draft.needs.query += packages.values()
        offered = node.offered(package)
        if offered is None:
            return None
        if offered:
            draft.needs.install[package] = None
            draft.change("directml-python", f"Install {package}")
            return f"/usr/bin/python{version}"
    fix = (
        f"Get one, as with `conda create -p ~/python python={framework.pythons[0]}`, and name it: "
        "provision_directml_python: ~/python/bin/python"
    )
    why = f"neither the node nor {node.repositories.lower()} have one"
    draft.findings.append(_unsuitable(framework, why, fix))
    return None


def _fault(found: list[Python], otherwise: str) -> str:
    if not found:
        return otherwise
    path, version = found[0].path, found[0].version
    if version is None:
        return f"{path} does not run as that user"
    return f"{path} is {version}" + ("" if found[0].makes_venvs else ", without ensurepip")


def _unsuitable(framework: Framework, why: str, fix: str) -> Finding:
    span = f"{framework.pythons[-1]} to {framework.pythons[0]}"
    message = f"{framework.title} needs a Python from {span}, and {why}."
    return error("directml-python-unsuitable", message, fix)


class DirectMlStep(Value):
    """Make a user's DirectML environment, and select its adapter."""

    folder: str
    """The environment."""
    python: str | None = None
    """The interpreter to make it from, if it does not exist."""
    install: Argv = ()
    """The arguments of `pip install`, if that is due."""
    environment: dict[str, str] = Field(default_factory=dict)
    """pip's variables."""
    wheels: Artifact | None = None
    """The bundle's tar file of wheels."""
    select: bool = False
    """Whether the choice of adapter is to be made anew."""


class DirectMl(Platform):
    name = "directml"
    steps: ClassVar[Mapping[Phase, type[Value]]] = {"main": DirectMlStep}

    def check_members(self, members: Mapping[str, Member]) -> Iterator[Problem]:
        if nameless := [name for name, m in members.items() if not m.settings.directml_user]:
            yield Problem(
                f"{host_ranges(nameless)}: directml needs a user to own its environment.",
                "Set provision_directml_user, as in -e provision_directml_user=$USER.",
            )

    def survey(self, settings: Settings) -> dict[str, Any]:
        name, given = settings.directml_framework, settings.directml_python
        return {
            "user": settings.directml_user or "",
            "path": settings.directml_path or f"~/directml-{name}",
            "pythons": [given] if given else [f"python{v}" for v in FRAMEWORKS[name].pythons],
        }

    def parse(self, collected: object) -> Environment:
        return shaped(Environment, collected)

    def files(self, settings: Settings) -> tuple[str, ...]:
        return (settings.directml_wheels,) if settings.directml_wheels else ()

    def plan_node(self, node: Node, driver: str | None, draft: Draft) -> DirectMlStep | None:
        settings, seen = node.settings, node.platform_facts(Environment)
        faults = [*_check_node(node), *_check_folder(settings, seen)]
        draft.findings += faults
        if faults or seen.folder is None:
            return None
        framework = FRAMEWORKS[settings.directml_framework]
        python = _choose_python(node, seen, framework, draft)
        step = DirectMlStep(folder=seen.folder, select=seen.adapter != settings.directml_adapter)

        has_debs = node.system and node.system.release.family in ("debian", "ubuntu")
        libraries = framework.debs if has_debs else ()
        if lacking := [name for name in libraries if not node.facts.version_of(name)]:
            draft.needs.install |= dict.fromkeys(lacking)
            draft.change("directml-libraries", f"Install {', '.join(lacking)}")
        if not seen.has(framework.requirements[0]):
            whose = f"{settings.directml_user}'s environment {seen.folder}"
            draft.change("directml-install", f"Install {framework.title} in {whose}")
            update = _source(node, framework.requirements, draft)
            step = step.model_copy(update=update | {"python": None if seen.is_venv else python})
        if step.select:
            adapter = settings.directml_adapter
            summary = (
                f'Select the adapter "{adapter}"' if adapter else "Leave the adapter to DirectML"
            )
            draft.change("directml-adapter", summary)
        # The core has planned this for a node with an NVIDIA GPU, or with an engine for a platform.
        if node.system and not (node.facts.gpus or draft.verify):
            plan_site(node, node.system, draft)
        return step if step.install or step.select else None


def _check_node(node: Node) -> Iterator[Finding]:
    windows, machine = node.facts.windows, node.facts.os.machine
    if windows is None or machine != "x86_64":
        found = f"this node is {machine}" if windows else "this node is not WSL"
        yield error(
            "directml-unsupported",
            f"DirectML's packages are for WSL 2 on x86_64, and {found}.",
            "Take directml out of this node's provision_platforms.",
        )
    elif windows.has_device and not windows.direct3d:
        yield error(
            "wsl-gpu-unavailable",
            "Windows supplies no Direct3D 12 library in /usr/lib/wsl/lib.",
            "In Windows, run `wsl --update` and then `wsl --shutdown`.",
        )


def _check_folder(settings: Settings, seen: Environment) -> Iterator[Finding]:
    user = settings.directml_user
    if seen.folder is None:
        message = f"The node has no user {user}."
        yield error("directml-user-missing", message, "Correct provision_directml_user.")
    elif seen.foreign or (seen.occupied and not seen.is_venv):
        fault = f"does not belong to {user}" if seen.foreign else "is not a virtual environment"
        yield error(
            "directml-folder-unfit",
            f"{seen.folder} exists, and {fault}.",
            "Move it away, or name another folder in provision_directml_path.",
        )


def _source(node: Node, requirements: Argv, draft: Draft) -> dict[str, object]:
    """The step's fields that say where the wheels come from."""
    settings, bundle, named = node.settings, node.bundle, node.settings.directml_wheels
    if bundle is None:
        index = ("--index-url", settings.directml_index) if settings.directml_index else ()
        environment = proxy_environment(settings)
        if settings.ca_certificate and node.system:
            environment["PIP_CERT"] = node.system.family.traits.authority_bundle
        return {"install": (*index, *requirements), "environment": environment}
    file = bundle.file(named) if named else None
    if named is None:
        draft.findings.append(
            error(
                "directml-wheels-missing",
                "With a bundle pip may ask no index, and no file of wheels is named.",
                f"Outside, run `pip wheel -w wheels {shlex.join(requirements)}` with the node's "
                "version of Python, pack that folder with tar, name the file in "
                "provision_directml_wheels, and make a bundle with these settings.",
            )
        )
    elif file is None:
        draft.findings.append(bundle.lacks(f"The file {named} is not in {bundle.title}."))
    elif bundle.holder(file.sha256) is None:
        draft.findings.append(bundle.inherits(f"the file {file.name}"))
    else:
        return {"install": requirements, "wheels": bundle.artifact(file.sha256, "directml/wheels")}
    return {}


PLATFORM = DirectMl()
