"""Variables of nvidia.nvidia_driver, nvidia.nvidia_docker and DeepOps that have a counterpart."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ansible.errors import AnsibleError

from provisioner.outcome import Finding, warning
from provisioner.settings.model import PREFIX
from provisioner.settings.resolve import location, plain
from provisioner.settings.validate import InvalidSettings, validate
from provisioner.wording import excerpt, host_ranges, listed

DRIVER_ROLE, DOCKER_ROLE, DEEPOPS = "nvidia.nvidia_driver", "nvidia.nvidia_docker", "DeepOps"
Convert = Callable[[object], object]
"""Gives the counterpart's value, or None where no value is safe to give."""


KEEPS = "Unset, an installed driver keeps its version; set, one that differs is replaced."
MIRROR = "It takes {dist} and {arch} in place of the node's OS and architecture."
UNMANAGED = "With none, the driver is only verified."


@dataclass(frozen=True)
class Counterpart:
    owner: str
    setting: str
    convert: Convert | None = None
    remark: str = ""

    @property
    def variable(self) -> str:
        return PREFIX + self.setting

    def suggestion(self, theirs: object) -> str | None:
        """A line of YAML. Only a value that passes validation is shown, and so no password."""
        value = self.convert(theirs) if self.convert and theirs is not None else None
        if value is None or value in ("", [], {}):
            return None
        try:
            validate({self.variable: value})
        except InvalidSettings:
            return None
        return f"{self.variable}: {json.dumps(value)}"


def _same(value: object) -> object:
    return value


def _switch(on: object = None, off: object = None) -> Convert:
    words = dict.fromkeys(("true", "yes", "on", "1"), on)
    words |= dict.fromkeys(("false", "no", "off", "0"), off)
    return lambda value: words.get(str(value).strip().lower())


def _one_of(**ours: object) -> Convert:
    return lambda value: ours.get(str(value).strip().lower())


def _version(value: object) -> str | None:
    """The driver's version in a package's, such as 3:580.126.09-1.el9, or in name=version."""
    found = re.search(r"(?:^|[=:])(\d+(?:\.\d+)*)(?:$|-)", str(value).strip())
    return found[1] if found and not isinstance(value, float) else None


def _module_options(value: object) -> dict[str, str]:
    lines = re.findall(r"(?m)^[ \t]*options\s+nvidia(?:[-_]uvm)?\s+([^#\n]*)", str(value))
    pairs = (word.partition("=") for word in " ".join(lines).split())
    return {name: given.strip('"') for name, _, given in pairs}


def _under(tail: str) -> Convert:
    return lambda value: f"{str(value).rstrip('/')}/{tail}"


def _proxy_of(value: object) -> object:
    return value.get("https_proxy") or value.get("http_proxy") if isinstance(value, dict) else None


def _mig(value: object) -> str | None:
    """How many instances of a profile fit depends on the GPU, and `off` would end running ones."""
    return "keep" if value == "all-disabled" else None


BRANCH = Counterpart(DRIVER_ROLE, "driver_version", _version, KEEPS)
REPOSITORY = Counterpart(DRIVER_ROLE, "driver_repo_url", _same, MIRROR)
PROXY = Counterpart(DEEPOPS, "proxy", _same, "A login goes in provision_proxy_login.")

COUNTERPARTS: Mapping[str, Counterpart] = {
    "nvidia_driver_branch": BRANCH,
    "nvidia_driver_ubuntu_branch": BRANCH,
    "nvidia_driver_rhel_branch": BRANCH,
    "nvidia_driver_package_version": BRANCH,
    "nvidia_driver_package_state": Counterpart(
        DRIVER_ROLE,
        "upgrade",
        _one_of(present=False),
        "For latest, run with --upgrade when you mean to. provision removes no driver.",
    ),
    "nvidia_driver_skip_reboot": Counterpart(
        DRIVER_ROLE, "reboot", _switch(on=False), "No node reboots without it, or --reboot."
    ),
    "nvidia_driver_module_params": Counterpart(
        DRIVER_ROLE,
        "module_options",
        _module_options,
        "The file that the role wrote stays in effect, but a new node does not get it.",
    ),
    "nvidia_driver_ubuntu_install_from_cuda_repo": Counterpart(
        DRIVER_ROLE,
        "driver_source",
        _switch(on="nvidia"),
        "Unset, a node keeps its source and a new one takes nvidia; distro is Ubuntu's packages.",
    ),
    "nvidia_driver_add_repos": Counterpart(
        DRIVER_ROLE, "driver_repo_url", remark="Where yours is off, point it at your mirror."
    ),
    "nvidia_driver_ubuntu_packages": Counterpart(
        DRIVER_ROLE, "driver_packages", remark="Put the kernel module's package first."
    ),
    "nvidia_driver_ubuntu_packages_suffix": Counterpart(
        DRIVER_ROLE, "driver_packages", remark="From Ubuntu, the default is the -server packages."
    ),
    "nvidia_driver_ubuntu_cuda_package": Counterpart(
        DRIVER_ROLE, "driver_packages", remark="The default is a compute-only set."
    ),
    "nvidia_driver_ubuntu_cuda_repo_baseurl": REPOSITORY,
    "nvidia_driver_rhel_cuda_repo_baseurl": REPOSITORY,
    "nvidia_driver_rhel_cuda_repo_gpgkey": Counterpart(
        DRIVER_ROLE, "driver_repo_key_url", _same, MIRROR
    ),
    "nvidia_driver_ubuntu_cuda_keyring_url": Counterpart(
        DRIVER_ROLE, "driver_repo_key_url", remark="It names the key's file, not a package."
    ),
    "epel_package": Counterpart(
        DRIVER_ROLE, "epel_url", _same, "It takes {major} in place of the node's release."
    ),
    "proxy_env": Counterpart(
        DRIVER_ROLE, "proxy", _proxy_of, "Its no_proxy goes in provision_no_proxy."
    ),
    "nvidia_docker_repo_base_url": Counterpart(
        DOCKER_ROLE, "toolkit_repo_url", remark="It needs a mirror of libnvidia-container."
    ),
    "nvidia_docker_repo_gpg_url": Counterpart(DOCKER_ROLE, "toolkit_repo_key_url", _same),
    "nvidia_container_runtime_package_version": Counterpart(
        DOCKER_ROLE, "toolkit_version", remark="The toolkit's versions are not the runtime's."
    ),
    "nvidia_docker_skip_docker_restart": Counterpart(
        DOCKER_ROLE,
        "approve",
        _switch(on=False),
        "No serving node's engine restarts without it, or --yes.",
    ),
    "nvidia_driver_ubuntu_use_open_kernel_modules": Counterpart(
        DEEPOPS,
        "driver_modules",
        _switch(on="open"),
        "Unset, a node keeps its modules, and a new one gets the open ones if its GPUs can.",
    ),
    "slurm_cluster_install_nvidia_driver": Counterpart(
        DEEPOPS, "driver_source", _switch(on="auto", off="none"), UNMANAGED
    ),
    "gpu_operator_preinstalled_nvidia_software": Counterpart(
        DEEPOPS, "driver_source", _switch(on="auto", off="none"), UNMANAGED
    ),
    "nvidia_container_toolkit_repo_base_url": Counterpart(
        DEEPOPS, "toolkit_repo_url", _under("stable/{format}/{arch}")
    ),
    "nvidia_container_toolkit_repo_gpg_url": Counterpart(DEEPOPS, "toolkit_repo_key_url", _same),
    "nvidia_container_toolkit_package": Counterpart(DEEPOPS, "toolkit_version", _version),
    "docker_install": Counterpart(
        DEEPOPS, "engine", _switch(on="auto"), "With none, a node gets no engine and no toolkit."
    ),
    "container_manager": Counterpart(
        DEEPOPS, "engine", _one_of(docker="docker", containerd="containerd", crio="crio")
    ),
    "install_dcgm": Counterpart(DEEPOPS, "dcgm", _switch(on=True, off=False)),
    "mig_manager_profile": Counterpart(
        DEEPOPS, "mig", _mig, "It also takes off, or each GPU's instances: [3g.20gb, 3g.20gb]."
    ),
    "k8s_gpu_mig_strategy": Counterpart(
        DEEPOPS, "kubernetes_mig_strategy", _one_of(single="single", mixed="mixed")
    ),
    "k8s_gpu_plugin_chart_version": Counterpart(
        DEEPOPS, "kubernetes_plugin_image", remark="It names the device plugin's image."
    ),
    "slurm_manage_gpus": Counterpart(
        DEEPOPS, "platforms", remark="With slurm among them, provision keeps gres.conf."
    ),
    "ngc_ready_cuda_container": Counterpart(DEEPOPS, "test_image", _same),
    "http_proxy": PROXY,
    "https_proxy": PROXY,
    "no_proxy": Counterpart(DEEPOPS, "no_proxy", _same),
}


class InventoryWarning(Finding):
    """A warning about the inventory, which belongs to no one node."""

    variable: str
    counterpart: str
    hosts: tuple[str, ...]


@dataclass
class _Use:
    place: str
    hosts: dict[str, list[str]] = field(default_factory=dict)
    """By the repr of their value."""
    values: dict[str, object] = field(default_factory=dict)


class Leftovers:
    """Collects the variables that another tool read and provision does not, to warn of each."""

    def __init__(self) -> None:
        self._uses: dict[str, _Use] = {}

    def look(self, host: str, variables: Mapping[str, Any]) -> None:
        """A host that also sets the counterpart is skipped: its inventory may serve both tools."""
        for key in variables:
            if key in COUNTERPARTS and COUNTERPARTS[key].variable not in variables:
                name = "".join(key)
                use = self._uses.get(name) or self._uses.setdefault(name, _Use(location(key)))
                value = _value(variables, name)
                use.values[repr(value)] = value
                use.hosts.setdefault(repr(value), []).append(host)

    def warnings(self) -> tuple[InventoryWarning, ...]:
        return tuple(_warning(name, use) for name, use in sorted(self._uses.items()))


def _value(variables: Mapping[str, Any], name: str) -> object:
    try:
        return plain(variables[name])
    except AnsibleError:  # it can depend on a role's defaults, or on facts
        return None


def _warning(name: str, use: _Use) -> InventoryWarning:
    counterpart = COUNTERPARTS[name]
    hosts_by_line: dict[str | None, list[str]] = {}
    for shown, value in use.values.items():
        hosts_by_line.setdefault(counterpart.suggestion(value), []).extend(use.hosts[shown])
    lines = [
        f"{line} for {excerpt(host_ranges(hosts))}" if len(hosts_by_line) > 1 else line
        for line, hosts in hosts_by_line.items()
        if line
    ]
    fix = f"Set {listed(lines, most=4)}." if lines else f"See {counterpart.variable}."
    finding = warning(
        "foreign-variable",
        f"{name} is a variable of {counterpart.owner}, and provision does not read it. "
        f"Its counterpart is {counterpart.variable}." + (f" See {use.place}." if use.place else ""),
        f"{fix} {counterpart.remark}".strip(),
    )
    return InventoryWarning(
        **dict(finding),
        variable=name,
        counterpart=counterpart.variable,
        hosts=tuple(host for hosts in use.hosts.values() for host in hosts),
    )
