"""Run commands on the host, and fail with their output."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

STANDINS = Path(__file__).parent / "standins"

# The tools the lab calls live in sbin, which the caller's PATH may lack.
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class LabError(Exception):
    """The lab could not do what was asked. The message says why."""


def run(
    *argv: object,
    check: bool = True,
    env: dict[str, str] | None = None,
    pass_fds: tuple[int, ...] = (),
) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in argv]
    result = subprocess.run(
        words,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env={**os.environ, "PATH": SYSTEM_PATH, "LC_ALL": "C.UTF-8", **(env or {})},
        pass_fds=pass_fds,
        umask=0o022,
    )
    if check and result.returncode:
        raise LabError(describe_failure(" ".join(words), result))
    return result


def describe_failure(what: str, result: subprocess.CompletedProcess[str]) -> str:
    return (
        f"{what} exited with {result.returncode}:\n{result.stdout[-3000:]}{result.stderr[-3000:]}"
    )


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def write(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    """Create or replace a file in one step, so that no reader sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    draft.chmod(mode)
    draft.replace(path)


def give_to_caller(*paths: Path) -> None:
    """Under sudo, hand files to the user who called it."""
    if "SUDO_UID" in os.environ and os.geteuid() == 0:
        for path in paths:
            os.chown(path, int(os.environ["SUDO_UID"]), int(os.environ.get("SUDO_GID", -1)))


def say(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)
