"""What is known about the container engines."""

import re
import tomllib
from typing import Any

from pydantic import Field

from provisioner.errors import ParseError
from provisioner.survey.raw import RawDocker, Survey, shaped
from provisioner.survey.sections import (
    CriConfig,
    EnginesBase,
    Podman,
    Process,
    RawContainerd,
    RawCrio,
    unparsed,
)
from provisioner.survey.smi import UUID
from provisioner.value import Value
from provisioner.versions import DRIVER_VERSION

# Where config versions 3 and 4, and then version 2, keep the runtimes.
CRI_PLUGINS = ("io.containerd.cri.v1.runtime", "io.containerd.grpc.v1.cri")
AUTHORITIES = r"/(usr/local/share/ca-certificates|etc/pki/ca-trust/source/anchors)/provision-.*"
Table = dict[str, Any]
MIG_INDEX = r"""name"?:\s*["']?(?:mig)?(\d+:\d+)"""


class Containerd(Value):
    version: str
    address: str
    process: Process | None
    live: CriConfig | None
    embedded: bool
    """Whether it is the one that k3s or RKE2 runs."""
    config_path: str
    config_modified: float
    config: CriConfig | None
    """What the files add up to. None if they disable the CRI plugin or cannot be read."""
    config_error: str | None
    nvidia_files: tuple[str, ...]


class Crio(Value):
    version: str
    process: Process | None
    live: CriConfig | None
    config: CriConfig
    config_error: str | None
    monitor: str
    """The default runtime's conmon, where the config names one."""


class Selinux(Value):
    enforcing: bool = False
    allows_devices: bool | None = None
    """None without the policy for containers."""


class Engines(EnginesBase):
    containerd: Containerd | None = None
    crio: Crio | None = None
    podman: Podman | None = None
    microk8s: bool = False
    other_containers: bool = False
    """Whether an engine other than Docker may be running some."""
    proxies: dict[str, str] = Field(default_factory=dict)
    """The proxy of each program that has one, by a name that can start a sentence."""
    authority_modified: float = 0
    """When provision last changed the certificate authorities."""
    no_cgroups: bool = False
    runtime_mode: str = "auto"
    cdi_flags: tuple[str, ...] | None = None
    selinux: Selinux = Selinux()


def parse_engines(survey: Survey) -> Engines:
    raw = survey.engines
    toolkit = _toml(raw.toolkit_config) or {}
    podman, flags = raw.podman, raw.cdi_flags
    return Engines(
        **unparsed(EnginesBase, raw),
        containerd=_containerd(raw.containerd) if raw.containerd else None,
        crio=_crio(raw.crio) if raw.crio else None,
        podman=podman and podman.model_copy(update={"version": _version(podman.version)}),
        microk8s="kubelite" in survey.processes,
        other_containers="conmon" in survey.processes
        or survey.kubelet_endpoint is not None
        or bool(raw.containerd and raw.containerd.process),
        proxies=_proxies(survey),
        authority_modified=max(
            (time for path, time in survey.paths.items() if re.fullmatch(AUTHORITIES, path)),
            default=0,
        ),
        no_cgroups=_table(toolkit, "nvidia-container-cli").get("no-cgroups") is True,
        runtime_mode=str(_table(toolkit, "nvidia-container-runtime").get("mode", "auto")),
        cdi_flags=None if flags is None else tuple(filter(None, flags.split(","))),
        selinux=_selinux(raw.selinux),
    )


def _toml(text: str) -> Table | None:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError):
        return None


def _table(document: Table, *keys: str) -> Table:
    for key in keys:
        value = document.get(key)
        document = value if isinstance(value, dict) else {}
    return document


def _version(text: str) -> str:
    """Empty for a program that is broken or half installed."""
    match = re.search(r"(?<!\S)v?(\d{1,4}\.\d{1,4}\.\d{1,4})", text)
    return match[1] if match else ""


def _containerd(raw: RawContainerd) -> Containerd:
    return Containerd(
        version=_version(raw.version),
        address=raw.address,
        process=raw.process,
        live=raw.cri,
        embedded=raw.dump is None,
        config_path=raw.config_path,
        config_modified=raw.config_modified,
        config=_dumped(raw.dump.stdout) if raw.dump and raw.dump.ok else None,
        config_error=raw.dump.complaint if raw.dump and not raw.dump.ok else None,
        nvidia_files=raw.nvidia_files,
    )


def _dumped(text: str) -> CriConfig | None:
    dump = _toml(text)
    if not dump:
        raise ParseError("`containerd config dump` printed no config")
    if re.search(r"\bcri\b", str(dump.get("disabled_plugins"))):
        return None
    # A table under the other version's name is dumped too, and has no effect.
    name = CRI_PLUGINS[0] if str(dump.get("version")) not in ("1", "2") else CRI_PLUGINS[1]
    plugin = _table(dump, "plugins", name)
    runtimes = _table(plugin, "containerd", "runtimes")
    fields = {
        "runtimes": {n: _table(runtimes, n, "options").get("BinaryName", "") for n in runtimes},
        # Under config version 4 the switch is due to go, and CDI then to be always on.
        "cdi": plugin.get("enable_cdi", dump.get("version") not in (None, 1, 2, 3)),
        "selinux": plugin.get("enable_selinux", False),
    }
    return shaped(CriConfig, fields)


def _crio(raw: RawCrio) -> Crio:
    files = {path: _toml(text) for path, text in raw.files.items()}
    live = _table(_toml(raw.live) or {}, "crio", "runtime")
    merged: Table = {"runtimes": {}}
    for document in files.values():
        runtime = _table(document or {}, "crio", "runtime")
        merged |= runtime | {"runtimes": merged["runtimes"] | _table(runtime, "runtimes")}
    defaults = (merged.get("default_runtime"), live.get("default_runtime"), "crun", "runc")
    monitors = (_table(merged, "runtimes", str(name)).get("monitor_path") for name in defaults)
    return Crio(
        version=_version(raw.version),
        process=raw.process,
        live=_crio_config(live) if live else None,
        config=_crio_config(merged),
        config_error=next((f"{path} is not TOML" for path in files if files[path] is None), None),
        monitor=str(next(filter(None, monitors), "")),
    )


def _crio_config(runtime: Table) -> CriConfig:
    handlers = _table(runtime, "runtimes")
    return CriConfig(
        runtimes={name: str(_table(handlers, name).get("runtime_path", "")) for name in handlers},
        cdi=True,
        selinux=runtime.get("selinux") is not False,
    )


def _proxies(survey: Survey) -> dict[str, str]:
    raw = survey.engines
    daemons = {"Docker": raw.docker, "containerd": raw.containerd, "CRI-O": raw.crio}
    found = {"The package manager": survey.site.package_proxy, "Podman": raw.podman_proxy}
    for name, daemon in daemons.items():
        if daemon and daemon.process:
            found[name] = daemon.process.proxy.get("HTTPS_PROXY", "")
    if raw.docker.proxy:
        found["Docker"] = raw.docker.proxy
    return {name: re.sub(r"://.*@", "://", url) for name, url in found.items() if url}


def _selinux(text: str) -> Selinux:
    states = re.findall(r"^container_use_\w+ --> (on|off)", text, re.MULTILINE)
    return Selinux(
        enforcing=text.startswith("Enforcing"), allows_devices="on" in states if states else None
    )


class DockerDaemon(Value):
    """What the running daemon says of itself."""

    version: str
    containers: int
    runtimes: tuple[str, ...]
    cdi: bool


class DockerConfig(Value):
    error: str | None = None
    runtimes: tuple[str, ...] = ()
    cdi: bool | None = None


class Docker(Value):
    running: bool
    daemon: DockerDaemon | None
    silence: str | None
    """Why a running daemon gave no answer."""
    config_path: str
    config: DockerConfig
    flag_runtimes: tuple[str, ...]
    flag_features: tuple[str, ...]


class CdiSpec(Value):
    path: str
    driver_versions: tuple[str, ...]
    uuids: tuple[str, ...]
    version: str = ""
    """Of the CDI format."""
    mig_devices: int = 0


def parse_docker(raw: RawDocker) -> Docker:
    def flagged(wanted: str) -> tuple[str, ...]:
        return tuple(value.partition("=")[0] for flag, value in raw.flags if flag == wanted)

    info = raw.info or {}
    daemon = None
    if info and "error" not in info:
        fields = {
            "version": info.get("ServerVersion"),
            "containers": info.get("ContainersRunning"),
            "runtimes": info.get("Runtimes"),
            "cdi": bool(info.get("CDISpecDirs")),
        }
        daemon = shaped(DockerDaemon, fields)
    return Docker(
        running=raw.running,
        daemon=daemon,
        silence=str(info.get("error", "no answer")) if raw.running and not daemon else None,
        config_path=raw.config_path,
        config=shaped(DockerConfig, raw.config),
        flag_runtimes=flagged("--add-runtime"),
        flag_features=flagged("--feature"),
    )


def parse_cdi_specs(files: dict[str, str]) -> tuple[CdiSpec, ...]:
    """The specs of kind nvidia.com/gpu, in YAML or JSON."""
    libraries = rf"lib(?:cuda|nvidia-ml)\.so\.({DRIVER_VERSION})"
    return tuple(
        CdiSpec(
            path=path,
            driver_versions=tuple(sorted(set(re.findall(libraries, text)))),
            uuids=tuple(sorted(set(re.findall(UUID, text)))),
            version="".join(re.findall(r"""cdiVersion"?:\s*["']?v?(\d{1,4}\.\d{1,4})""", text)[:1]),
            mig_devices=max(
                len(set(re.findall(name, text))) for name in (MIG_INDEX, r"\bMIG-[0-9a-f-]{36}")
            ),
        )
        for path, text in files.items()
        if re.fullmatch(r"/(etc|var/run)/cdi/.*\.(yaml|json)", path)
        and re.search(r"""kind"?:\s*["']?nvidia\.com/gpu\b""", text)
    )
