"""Read files and run commands without raising and without hanging."""

import contextlib
import glob
import itertools
import os
import re
import shutil
import signal
import subprocess
from typing import Any, Dict, List, Optional

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/lib/wsl/lib"
MAX_FILE_BYTES = 4 * 1024 * 1024
NOT_FOUND = 127

Json = Dict[str, Any]


# By the placeholder that stands for each on the controller. Filled in before a script runs.
SECRETS: Dict[str, str] = {}


def redact(text: str) -> str:
    """Put our own secrets' placeholders back, and drop any other user and password from URLs."""
    for placeholder, secret in SECRETS.items():
        text = text.replace(secret, placeholder)
    login = r"""://([^/\s:@]*:[^\s"']*|[^/\s]*)@"""  # a password can hold a slash
    return re.sub(login, lambda match: match[0] if match[1] in SECRETS else "://", text)


def reveal(text: str) -> str:
    for placeholder, secret in SECRETS.items():
        text = text.replace(placeholder, secret)
    return text


def read(path: str) -> Optional[str]:
    # In pieces: a file in /proc/sys refuses a read of megabytes.
    try:
        with open(path, "rb") as file:
            pieces = list(
                itertools.islice(iter(lambda: file.read(4096), b""), MAX_FILE_BYTES // 4096)
            )
    except OSError:
        return None
    return b"".join(pieces).decode("utf-8", "replace")


def listing(path: str) -> List[str]:
    try:
        return sorted(os.listdir(path))
    except OSError:
        return []


def matches(*patterns: str) -> List[str]:
    return [path for pattern in patterns for path in sorted(glob.glob(pattern))]


def pids() -> List[str]:
    return sorted((entry for entry in listing("/proc") if entry.isdigit()), key=int)


def process_name(pid: str) -> str:
    return (read(f"/proc/{pid}/comm") or "").strip()


def link_target(path: str) -> Optional[str]:
    try:
        return os.readlink(path)
    except OSError:
        return None


def modified(path: str) -> Optional[float]:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return None


def search_path() -> str:
    return PATH + os.pathsep + os.environ.get("PATH", PATH)


def has_program(name: str) -> bool:
    return shutil.which(name, path=search_path()) is not None


def run(
    argv: List[str], deadline: float = 20, env: Optional[Dict[str, str]] = None, raw: bool = False
) -> Json:
    """Run a command. `status` is None when the deadline passed. `raw` output can hold secrets."""
    clean = str if raw else redact
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=dict(os.environ, LC_ALL="C", LANGUAGE="", PATH=search_path(), **(env or {})),
            start_new_session=True,
        )
    except OSError as failure:
        return {"status": NOT_FOUND, "stdout": "", "stderr": str(failure)}
    try:
        stdout, stderr = process.communicate(timeout=deadline)
    except subprocess.TimeoutExpired:
        # Not waited for: a process that is stuck in the driver survives SIGKILL.
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        return {"status": None, "stdout": "", "stderr": f"no answer within {deadline:g} s"}
    return {
        "status": process.returncode,
        "stdout": clean(stdout.decode("utf-8", "replace")),
        "stderr": clean(stderr.decode("utf-8", "replace")),
    }
