"""Collect what Windows gives a WSL distribution: its GPUs, and Docker Desktop."""

import contextlib
import os
import re
from typing import Optional

from provisioner.node import system
from provisioner.node.containers import docker
from provisioner.node.system import Json, has_program, link_target, matches, read, run

DEVICE = "/dev/dxg"
LIBRARIES = "/usr/lib/wsl/lib"
SMI = f"{LIBRARIES}/nvidia-smi"
CONFIG = "/etc/wsl.conf"
BOOT_SCRIPT = "/usr/local/sbin/provision-wsl-boot"
CLIENT = "/usr/bin/docker"
DESKTOP = "Docker Desktop"
# All distributions share /mnt/wsl, whether Docker Desktop serves them or not.
DESKTOP_SOCKETS = "/mnt/wsl/docker-desktop/shared-sockets/guest-services/docker*.sock"
DESKTOP_PROGRAMS = (
    "/mnt/c/Program Files/Docker/Docker/resources/bin/docker",
    "/mnt/c/Users/*/AppData/Local/Programs/DockerDesktop/resources/bin/docker",
)
GRAPHICS_PROCESS = r"(?s)<process_info>(?:(?!</process_info>).)*<type>G</type>.*?</process_info>"


def is_wsl() -> bool:
    return "microsoft" in system.kernel_release().lower() or os.path.exists(DEVICE)


def report(deadline: float) -> Optional[Json]:
    """`nvidia-smi -q -x`, without WSLg's display server, which always has the GPU open."""
    if not os.path.exists(SMI):
        return None
    answer = run([SMI, "-q", "-x"], deadline)
    return dict(answer, stdout=re.sub(GRAPHICS_PROCESS, "", answer["stdout"]))


def collect(survey: Json) -> Json:
    """Docker Desktop has no process here, so what it says is put in as the survey's Docker."""
    linked = "docker-desktop" in (link_target(CLIENT) or "")
    # A connection would start a daemon of the distribution's own that is down.
    serving = linked and os.path.exists(CLIENT)  # the link dangles while Docker Desktop is stopped
    may_ask = serving or survey["docker"]["running"] or not has_program("dockerd")
    info = _desktop_info() if may_ask else None
    if info:
        survey["docker"].update(running=True, info=info)
    return {
        "systemd": os.path.isdir("/run/systemd/system"),
        "direct3d": os.path.exists(f"{LIBRARIES}/libd3d12.so"),
        "init_script": os.path.exists("/etc/init.d/docker"),
        # The command itself can hold a secret.
        "runs_boot_script": BOOT_SCRIPT in boot_command(read(CONFIG) or ""),
        "desktop_answers": bool(info),
        "desktop_sockets": bool(matches(DESKTOP_SOCKETS)),
        "desktop_installed": linked or bool(matches(*DESKTOP_PROGRAMS)),
    }


def boot_command(config: str) -> str:
    """The first, in any of the [boot] sections: the one that the module wsl_boot edits."""
    sections = re.findall(r"(?ims)^[ \t]*\[boot\].*?(?=^[ \t]*\[\w+\]|\Z)", config)
    return "".join(re.findall(r"(?im)^[ \t]*command[ \t]*=([^#\r\n]*)", "".join(sections))[:1])


def _desktop_info() -> Optional[Json]:
    with contextlib.suppress(*docker.UNUSABLE):
        if docker.whole_info()["OperatingSystem"].startswith(DESKTOP):
            return docker.info_summary()
    return None
