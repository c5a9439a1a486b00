"""Docker and the CDI specs."""

import re

from provisioner.survey.raw import RawDocker, shaped
from provisioner.survey.smi import UUID
from provisioner.value import Value
from provisioner.versions import DRIVER_VERSION

MIG_INDEX = r"""name"?:\s*["']?(?:mig)?(\d+:\d+)"""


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
        daemon = shaped(
            DockerDaemon,
            {
                "version": info.get("ServerVersion"),
                "containers": info.get("ContainersRunning"),
                "runtimes": info.get("Runtimes"),
                "cdi": bool(info.get("CDISpecDirs")),
            },
        )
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
