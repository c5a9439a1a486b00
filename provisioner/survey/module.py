"""The driver: its libraries, its packages, and its module on disk and in the kernel."""

import re

from pydantic import Field

from provisioner.catalog import Flavour
from provisioner.errors import ParseError
from provisioner.node.smi import DRIVER_ROOT
from provisioner.survey.packages import Package
from provisioner.survey.raw import Survey
from provisioner.survey.sections import OutOfTreeModule
from provisioner.survey.signing import Signature, Signing, parse_signature, parse_signing
from provisioner.value import Value
from provisioner.versions import DRIVER_VERSION, upstream

UVM_PARAMETERS = "/sys/module/nvidia_uvm/parameters/"
# modinfo prints `name:type`, or `name:description (type)`.
PARAMETER = re.compile(r"^parm:\s*(\w+):.*?\(?(\w*)\)?$", re.MULTILINE)
# The one option that /proc/driver/nvidia/params shows under another name.
RENAMED = {"RmProfilingAdminOnly": "RestrictProfilingToAdminUsers"}
# These hold the GPUs open without being anyone's work. By name as in /proc, cut to 15 characters,
# with the unit that runs each.
DAEMONS = {
    "dcgm-exporter": "nvidia-dcgm-exporter",
    "nv-fabricmanage": "nvidia-fabricmanager",
    "nv-hostengine": "nvidia-dcgm",
    "nvidia-cuda-mps": "nvidia-mps",
    "nvidia-gridd": "nvidia-gridd",
    "nvidia-imex": "nvidia-imex",
    "nvidia-persiste": "nvidia-persistenced",
    "nvidia-powerd": "nvidia-powerd",
}
MODULE_PACKAGE = re.compile(r"nvidia-(dkms.*|.*kernel.*-dkms)|kmod-nvidia-\w+-dkms")
LIBRARY_PACKAGE = re.compile(
    r"libnvidia-(compute(-\d+(-server)?)?|.*ml1|ml)|nvidia-driver-(cuda-libs|NVML)"
    r"|xorg-x11-drv-nvidia(-\d+xx)?-cuda-libs|nvidia-x11-drv(-\d+xx)?-libs"
)


class Option(Value):
    place: str
    name: str
    value: str


class GpuUser(Value):
    pid: int
    name: str
    unit: str | None = None
    """The service that runs it. Empty if none does, and None if that is not known."""


class ModuleFacts(Value):
    signing: Signing = Signing()
    signatures: dict[str, Signature] = Field(default_factory=dict)
    """By kernel release, for the modules that are signed."""
    dkms_trees: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The kernels that DKMS keeps a build for, by name/version, even where the source is gone."""
    kernel_gcc: dict[str, int] = Field(default_factory=dict)
    """The major version that built each kernel."""
    default_gcc: int | None = None
    shared_files: dict[str, str] = Field(default_factory=dict)
    """Files whose names provision cannot choose. Empty where it did not write them."""
    parameters: dict[str, dict[str, str]] = Field(default_factory=dict)
    """By kernel release: the options that its nvidia module takes, with their types."""
    configured: tuple[Option, ...] = ()
    """What the next load will be given. The last one wins."""
    in_effect: dict[str, str] = Field(default_factory=dict)
    """The options that the loaded modules report."""
    holders: tuple[GpuUser, ...] = ()
    dependents: tuple[str, ...] = ()
    """The loaded modules that use nvidia."""
    references: int = 0
    display_users: int = 0
    """The references to nvidia_drm: a console, or a display server."""
    foreign: dict[str, OutOfTreeModule] = Field(default_factory=dict)
    """The loaded out-of-tree modules other than the driver's, by name."""
    untried: bool = False
    """Whether the modules or their options have changed since a load was last tried."""


def parse_module(survey: Survey) -> ModuleFacts:
    raw, paths = survey.module, survey.paths
    signatures = {release: parse_signature(text) for release, text in survey.modinfo.items()}
    index = f"/lib/modules/{survey.required('/proc/sys/kernel/osrelease')}/modules.dep"
    changes = [at for path, at in paths.items() if path.startswith(("/etc/modprobe.d", index))]
    default = re.match(r"\d{1,3}\b", raw.compiler)
    return ModuleFacts(
        signing=parse_signing(survey),
        signatures={release: each for release, each in signatures.items() if each},
        dkms_trees=_dkms_trees(survey),
        kernel_gcc=_kernel_gcc(survey),
        default_gcc=int(default[0]) if default else None,
        shared_files=raw.shared_files,
        parameters={
            release: dict(PARAMETER.findall(text)) for release, text in survey.modinfo.items()
        },
        configured=tuple(_option(place, word) for place, word in raw.options),
        in_effect=_in_effect(survey.files),
        holders=tuple(
            GpuUser(pid=pid, name=name, unit=survey.holder_units.get(str(pid)))
            for pid, name in raw.holders
        ),
        dependents=tuple(
            path.rpartition("/")[2]
            for path in paths
            if path.startswith("/sys/module/nvidia/holders/")
        ),
        references=_references(survey, "nvidia"),
        display_users=_references(survey, "nvidia_drm"),
        foreign=survey.foreign_modules,
        untried=bool(raw.last_load) and max(changes, default=0) > raw.last_load,
    )


def _number(text: str, what: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,9}", text.strip()):
        raise ParseError(f"expected a number as {what}, got {text!r:.40}")
    return int(text)


def _references(survey: Survey, module: str) -> int:
    return _number(survey.files.get(f"/sys/module/{module}/refcnt", "0"), f"{module}'s refcnt")


def _option(place: str, word: str) -> Option:
    name, _, value = word.partition("=")
    return Option(place=place, name=name, value=value.strip('"'))


def _dkms_trees(survey: Survey) -> dict[str, tuple[str, ...]]:
    trees: dict[str, tuple[str, ...]] = {}
    pattern = r"/var/lib/dkms/(nvidia[\w-]*/\d{3}\.[\d.]+)(?:/([^/]+)/[^/]+/module)?"
    for match in filter(None, (re.fullmatch(pattern, path) for path in survey.paths)):
        trees[match[1]] = (*trees.get(match[1], ()), *filter(None, [match[2]]))
    return trees


def _kernel_gcc(survey: Survey) -> dict[str, int]:
    """CONFIG_GCC_VERSION is 120300 for 12.3, and 0 for a kernel that clang built."""
    configs = survey.module.kernel_compilers.items()
    majors = {release: _number(text, "CONFIG_GCC_VERSION") // 10000 for release, text in configs}
    running = re.match(
        r"Linux version (\S+) .*?gcc(?: version|\S* \(.*?\)) (\d{1,3})\.",
        survey.files.get("/proc/version", "")[:1000],
    )
    return ({running[1]: int(running[2])} if running else {}) | majors


def _in_effect(files: dict[str, str]) -> dict[str, str]:
    lines = re.findall(r"^(\w+): (.*)", files.get("/proc/driver/nvidia/params", ""), re.MULTILINE)
    return {f"NVreg_{RENAMED.get(name, name)}": value.strip('"') for name, value in lines} | {
        path.removeprefix(UVM_PARAMETERS): text.strip()
        for path, text in files.items()
        if path.startswith(UVM_PARAMETERS)
    }


class Module(Value):
    version: str
    flavour: Flavour

    def matches(self, version: str | None, flavour: Flavour | None) -> bool:
        return self.version == version and flavour in (None, self.flavour)


class Driver(Value):
    libraries: str | None
    """The version of the installed libraries."""
    loaded: Module | None
    built: dict[str, Module]
    """By kernel release."""
    dkms: tuple[str, ...]
    """The driver's trees that DKMS can build, as name/version."""
    package: str | None
    """The installed package that carries the driver's version."""
    uvm_device: bool

    @property
    def from_dkms(self) -> bool:
        """Whether DKMS has the installed driver, and not just what another has left behind."""
        if self.libraries is None or MODULE_PACKAGE.fullmatch(self.package or ""):
            return bool(self.dkms)
        versions = (self.libraries, *(module.version for module in self.built.values()))
        return any(map(self.dkms_source, versions))

    def is_built(self, version: str, kernels: tuple[str, ...]) -> bool:
        """Whether each of these kernels has the module at that version."""
        return all(each in self.built and self.built[each].version == version for each in kernels)

    def dkms_source(self, version: str | None) -> str | None:
        return next((source for source in self.dkms if source.endswith(f"/{version}")), None)


def parse_loaded_module(text: str) -> Module:
    """Parse /proc/driver/nvidia/version."""
    match = re.match(rf"NVRM version: (.*?) ({DRIVER_VERSION})\b", text)
    if match is None:
        raise ParseError(f"expected the loaded driver's version, got {text!r:.80}")
    return Module(version=match[2], flavour="open" if "Open Kernel" in match[1] else "proprietary")


def _parse_modinfo(text: str) -> Module:
    fields = dict(re.findall(r"^(\w+):[ \t]*(.*)", text, re.MULTILINE))
    if not re.fullmatch(DRIVER_VERSION, fields.get("version", "")) or "license" not in fields:
        raise ParseError(f"expected a version and a licence from modinfo, got {text!r:.80}")
    return Module(
        version=fields["version"],
        flavour="open" if "GPL" in fields["license"] else "proprietary",
    )


def parse_driver(survey: Survey, packages: dict[str, Package]) -> Driver:
    loaded = survey.files.get("/proc/driver/nvidia/version")
    found = (re.search(rf"\.so\.({DRIVER_VERSION})$", path) for path in survey.libraries)
    libraries = next((match[1] for match in found if match), None)
    # nvidia-fs and nvidia-peer-memory are numbered otherwise.
    tree = rf"/var/lib/dkms/([^/]+/{DRIVER_VERSION})/source"
    sources = (re.fullmatch(tree, path) for path in survey.paths)
    carriers = [
        name
        for pattern in (MODULE_PACKAGE, LIBRARY_PACKAGE)
        for name, package in packages.items()
        if pattern.fullmatch(name) and libraries in (None, upstream(package.version))
    ]
    # A transitional package is no driver, though it can have the driver's version.
    carriers = [name for name in carriers if not packages[name].empty]
    return Driver(
        libraries=libraries,
        loaded=None if loaded is None else parse_loaded_module(loaded),
        built={release: _parse_modinfo(text) for release, text in survey.modinfo.items()},
        dkms=tuple(match[1] for match in sources if match),
        package=next(iter(carriers), None),
        uvm_device=any(f"{root}/dev/nvidia-uvm" in survey.paths for root in ("", DRIVER_ROOT)),
    )
