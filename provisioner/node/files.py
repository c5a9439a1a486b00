"""Write files so that each is whole or as it was, whenever the power fails."""

import base64
import contextlib
import os
import re
from typing import List, Sequence, Tuple

from provisioner.node.system import Json, reveal, run

# apt passes over this ending in silence. systemd, modprobe, dnf, CDI and PAM read other endings.
DRAFT = ".{}.provision~"


def draft_of(path: str) -> str:
    """Always the same name, so that the next run takes up what a killed one has left."""
    folder, name = os.path.split(path)
    return os.path.join(folder, DRAFT.format(name))


def apply(
    write: Sequence[Json] = (), remove: Sequence[str] = (), lines: Sequence[Json] = ()
) -> List[str]:
    """Returns the paths that changed. Raises OSError, which names the file."""
    changed = []
    try:
        for file in write:
            path, mode = os.path.realpath(file["path"]), int(file.get("mode", "0644"), 8)
            text = reveal(file["content"])
            content = base64.b64decode(text) if file.get("base64") else text.encode()
            if not _is_current(path, content, mode):
                replace(path, content, mode)
                changed.append(path)
        for line in lines:
            path = os.path.realpath(line["path"])
            changed += [path] * _put_line(path, line)
        for path in filter(os.path.lexists, remove):
            os.unlink(path)
            _sync(os.path.dirname(path))
            changed.append(path)
    except OSError as failure:
        raise OSError(f"{path} cannot be changed: {failure.strerror}") from None
    return changed


def _put_line(path: str, line: Json) -> bool:
    """Returns whether that changed the file."""
    old, mode, owner = b"", 0o644, (-1, -1)
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        old, stat = file.read(), os.stat(path)
        mode, owner = stat.st_mode & 0o7777, (stat.st_uid, stat.st_gid)
    text = line["text"].encode()
    start = line.get("replaces", "").encode() or re.escape(text) + rb"\r?$"
    pattern = re.compile(rb"^(?:" + start + rb").*\n?", re.MULTILINE)
    found = list(pattern.finditer(old))
    if not text:
        new = pattern.sub(b"", old)
    elif line.get("first"):
        new = text + b"\n" + pattern.sub(b"", old)
    elif found:
        new = old[: found[-1].start()] + text + b"\n" + old[found[-1].end() :]
    else:
        new = old + b"\n" * (old[-1:] not in (b"", b"\n")) + text + b"\n"
    mode |= 0o444 * line.get("readable", False)
    if _is_current(path, new, mode):
        return False
    replace(path, new, mode, owner)
    return True


def replace(path: str, content: bytes, mode: int, owner: Tuple[int, int] = (-1, -1)) -> None:
    """Takes the place of a link, and never writes through it."""
    _make_folder(os.path.dirname(path))
    draft = draft_of(path)
    _discard(draft)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            os.fchown(file.fileno(), *owner)
            os.fchmod(file.fileno(), mode)
        commit(path)
    finally:
        _discard(draft)


def commit(path: str) -> None:
    """Have the draft take the file's place."""
    _sync(draft_of(path))
    os.replace(draft_of(path), path)
    _sync(os.path.dirname(path))
    if os.path.exists("/sys/fs/selinux/enforce"):
        run(["restorecon", path])


def _is_current(path: str, content: bytes, mode: int) -> bool:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read() == content and os.stat(path).st_mode & 0o7777 == mode
    return False


def _make_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        _make_folder(os.path.dirname(folder))
        os.mkdir(folder)
        os.chmod(folder, 0o755)
        _sync(os.path.dirname(folder))


def _discard(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
