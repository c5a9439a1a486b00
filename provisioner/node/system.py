"""Read files and run commands without raising and without hanging."""

import contextlib
import fnmatch
import os
import re
import signal
import subprocess
import time
from typing import Any, BinaryIO, Callable, Dict, Iterator, List, Optional, Set, Tuple

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/lib/wsl/lib"
MAX_FILE_BYTES = 4 * 1024 * 1024
NOT_FOUND = 127
CLOCK_BOOTTIME = 7  # `time` has it only from Python 3.7
WILDCARD = re.compile(r"[*?[]")

Json = Dict[str, Any]

# By the placeholder that stands for each on the controller. Filled in before a script runs.
SECRETS: Dict[str, str] = {}
# The paths that we were not allowed to read.
DENIED: Set[str] = set()


def redact(text: str) -> str:
    """Put our own secrets' placeholders back, and drop any other user and password from URLs."""
    for placeholder, secret in SECRETS.items():
        text = text.replace(secret, placeholder)
    if "@" not in text:
        return text
    login = r"""://([^/\s:@]*:[^\s"']*|[^/\s]*)@"""  # a password can hold a slash
    # Or each later URL of that word would search it to its end again.
    no_login = r"""://[^/\s:@]*:[^\s"']*(?=://)"""
    return re.sub(
        f"{login}|{no_login}",
        lambda match: match[0] if match[1] is None or match[1] in SECRETS else "://",
        text,
    )


def reveal(text: str) -> str:
    for placeholder, secret in SECRETS.items():
        text = text.replace(placeholder, secret)
    return text


def read(path: str) -> Optional[str]:
    # In pieces: a file in /proc/sys refuses a read of megabytes.
    try:
        with open(path, "rb", buffering=0) as file:
            size = 4096 if path.startswith("/proc/sys/") else 65536
            data = bytearray()
            while len(data) < MAX_FILE_BYTES:
                piece = file.read(size)
                if not piece:
                    break
                data += piece
    except OSError as failure:
        _note(path, failure)
        return None
    return data[:MAX_FILE_BYTES].decode("utf-8", "replace")


def read_bytes(path: str, most: int) -> Optional[bytes]:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(most)
    return None


def listing(path: str) -> List[str]:
    try:
        return sorted(os.listdir(path))
    except OSError as failure:
        _note(path, failure)
        return []


def _note(path: str, failure: OSError) -> None:
    if isinstance(failure, PermissionError):
        DENIED.add(path)


def matches(*patterns: str) -> List[str]:
    """Like `glob`, which would spend a quarter of a survey's time on compiling the patterns."""
    return [path for pattern in patterns for path in sorted(_expand(pattern))]


def _expand(pattern: str) -> List[str]:
    if not WILDCARD.search(pattern):
        return [pattern] if os.path.lexists(pattern) else []
    above, last = os.path.split(pattern)
    folders = _expand(above) if WILDCARD.search(above) else [above]
    if not WILDCARD.search(last):
        return [path for path in (os.path.join(f, last) for f in folders) if os.path.lexists(path)]
    return [os.path.join(f, name) for f in folders for name in _fitting(listing(f or "."), last)]


def _fitting(names: List[str], pattern: str) -> List[str]:
    start, *rest = WILDCARD.split(pattern)
    names = [name for name in names if name.startswith(start) and (start or name[0] != ".")]
    if len(rest) == 1 and pattern[len(start)] == "*":
        return [name for name in names if name[len(start) :].endswith(rest[0])]
    return fnmatch.filter(names, pattern) if names else []


def complaint(result: Json) -> str:
    """The first line of what a program that has failed said."""
    said: str = (result["stderr"] or result["stdout"]).strip()
    return said.partition("\n")[0] or "no answer"


def pids() -> List[str]:
    return sorted((entry for entry in listing("/proc") if entry.isdigit()), key=int)


def process_name(pid: str) -> str:
    return (read(f"/proc/{pid}/comm") or "").strip()


def pids_named(*names: str) -> List[str]:
    return [pid for pid in pids() if process_name(pid) in names]


def own_processes() -> Dict[str, str]:
    """One process id for each name, leaving out what runs in containers."""
    ours = link_target("/proc/self/ns/pid")
    found: Dict[str, str] = {}
    for pid in pids():
        name = process_name(pid)
        if name not in found and link_target(f"/proc/{pid}/ns/pid") in (ours, None):
            found[name] = pid
    return found


def process_stat(pid: str) -> Tuple[str, List[str]]:
    """From /proc/PID/stat: the name, and the fields after it, which start with state and parent."""
    before, _, after = (read(f"/proc/{pid}/stat") or "").rpartition(")")
    return before.partition("(")[2], after.split()


def process_status(pid: str) -> List[str]:
    return process_stat(pid)[1]


def start_time(status: List[str]) -> float:
    """By the wall clock, from a `process_status`. The boot's, for a process that is gone."""
    booted = time.time() - time.clock_gettime(CLOCK_BOOTTIME)
    return booted + int(status[19] if status[19:] else 0) / os.sysconf("SC_CLK_TCK")


def shares_namespace(pid: str, kind: str) -> bool:
    return link_target(f"/proc/{pid}/ns/{kind}") == link_target(f"/proc/self/ns/{kind}")


def kernel_release() -> str:
    return (read("/proc/sys/kernel/osrelease") or "").strip()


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


def which(name: str) -> Optional[str]:
    paths = (os.path.join(folder, name) for folder in search_path().split(os.pathsep))
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)


def has_program(name: str) -> bool:
    return which(name) is not None


def run(
    argv: List[str],
    deadline: float = 20,
    env: Optional[Dict[str, str]] = None,
    raw: bool = False,
    give_up: Optional[Callable[[], Optional[str]]] = None,
    stdin: Optional[int] = None,
) -> Json:
    """Run a command. `raw` output can hold secrets.

    `status` is None when the deadline passed, or `give_up`, asked each second, had a reason.
    """
    clean = str if raw else redact
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL if stdin is None else stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=dict(os.environ, LC_ALL="C", LANGUAGE="", PATH=search_path(), **(env or {})),
            start_new_session=True,
        )
    except OSError as failure:
        return {"status": NOT_FOUND, "stdout": "", "stderr": str(failure)}
    end = time.monotonic() + deadline
    try:
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                stdout, stderr = process.communicate(timeout=1 if give_up else deadline)
                break
            reason = give_up() if give_up else None
            if reason or time.monotonic() >= end:
                reason = reason or f"no answer within {deadline:g} s"
                return {"status": None, "stdout": "", "stderr": reason}
    finally:
        if process.returncode is None:
            # Not waited for: a process that is stuck in the driver survives SIGKILL.
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
    return {
        "status": process.returncode,
        "stdout": clean(stdout.decode("utf-8", "replace")),
        "stderr": clean(stderr.decode("utf-8", "replace")),
    }


def until(is_done: Callable[[], bool], seconds: float, pause: float = 0.5) -> bool:
    """Poll until `is_done`. False if the time runs out first."""
    end = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() >= end:
            return False
        time.sleep(pause)
    return True


# apt silently ignores this ending. systemd, modprobe, dnf, CDI and PAM read other endings.
DRAFT = ".{}.provision~"


def draft_of(path: str) -> str:
    """Always the same name, so that a run replaces the draft that a killed run has left."""
    folder, name = os.path.split(path)
    return os.path.join(folder, DRAFT.format(name))


@contextlib.contextmanager
def replacing(
    path: str, mode: int = 0o600, durable: bool = True, draft: str = ""
) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole. It never writes through a link.

    Only what a reboot discards anyway need not be `durable` against a power cut. A file that
    other nodes may write at the same time needs a `draft` with a name of its own.
    """
    draft = draft or draft_of(path)
    discard(draft)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            os.fchmod(file.fileno(), mode)
            yield file
        (commit if durable else os.replace)(draft, path)
    finally:
        discard(draft)


def commit(draft: str, path: str) -> None:
    """Replace the file with its draft, and flush both to the disk."""
    sync(draft)
    os.replace(draft, path)
    sync(os.path.dirname(path))


def relabel(path: str) -> None:
    if os.path.exists("/sys/fs/selinux/enforce"):
        run(["restorecon", path])


def discard(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
