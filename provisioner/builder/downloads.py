"""Downloads that are cached, retried and resumed."""

import base64
import contextlib
import errno
import fcntl
import hashlib
import netrc
import os
import re
import shutil
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from provisioner.bundle.progress import Advance, Reporter
from provisioner.bundle.writer import Blob
from provisioner.errors import InputError, Problem
from provisioner.node.packages.downloads import FAILURES, reason_of
from provisioner.node.system import redact
from provisioner.wording import listed

UNUSED_DAYS = 30
# By folder, the names of the entries to prune. --cache may name a folder with other files.
ENTRIES = {
    "downloads": r"\w+-[0-9a-f]{32,}|[0-9a-f]{64}\.part",
    "apt": r"[0-9a-f]{32}(\.lock)?",
    "dnf/el*-*": r".+-[0-9a-f]{16}|.+\.solvx?",
    "images/blobs/sha256": r"[0-9a-f]{64}",
    "wheels": r"[0-9a-f]{64}(\.json)?",
    "pip/http*": r"[0-9a-f]",
}
AT_ONCE = 4
STALL_TIMEOUT = 30
PAUSES = (1, 3, 9)
"""In seconds, before each further attempt."""
TRANSIENT = (408, 416, 425, 429, 500, 502, 503, 504)


class Entry(NamedTuple):
    used: float
    size: int
    path: Path


def mark_used(*paths: Path) -> None:
    """Many file systems do not record when a file was read."""
    for path in paths:
        with contextlib.suppress(OSError):
            os.utime(path)


@contextlib.contextmanager
def bounded(cache: Path, limit: int) -> Iterator[None]:
    """Prune the cache after a build, however it ends, unless another build is running."""
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "builds.lock", "a+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        os.utime(lock.name)
        begun = os.stat(lock.name).st_mtime  # by the clock that dates the entries
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _prune(cache, limit, begun)


def _prune(cache: Path, limit: int, begun: float) -> None:
    """Remove the oldest entries. Those that this build used stay, so that it can be resumed."""
    entries = sorted(_entries(cache))
    size, expiry = sum(each.size for each in entries), time.time() - UNUSED_DAYS * 86400
    for each in entries:
        if each.used < begun and (size > limit or each.used < expiry):
            if each.path.is_dir() and not each.path.is_symlink():
                shutil.rmtree(each.path, ignore_errors=True)
            else:
                each.path.unlink()
            size -= each.size


def _entries(cache: Path) -> Iterator[Entry]:
    for folder, pattern in ENTRIES.items():
        for path in cache.glob(f"{folder}/*"):
            if re.fullmatch(pattern, path.name):
                found = [each.lstat() for each in (path, *path.rglob("*"))]
                yield Entry(max(s.st_mtime for s in found), sum(s.st_size for s in found), path)


@dataclass(frozen=True)
class Wanted:
    urls: tuple[str, ...]
    """Mirrors of one file, tried in turn."""
    checksums: tuple[str, ...] = ()
    """Those that it may have. With none it is fetched anew each time."""
    algorithm: str = "sha256"
    size: int | None = None
    proxy: str | None = field(default=None, repr=False)
    """In place of the environment's. Empty for none."""


class DownloadFailed(InputError):
    def __init__(self, url: str, reason: str, fix: str) -> None:
        super().__init__(Problem(f"{redact(url)} cannot be downloaded: {reason}.", fix))
        self.reason = reason


class Downloads:
    def __init__(self, folder: Path, reporter: Reporter, pauses: Sequence[float] = PAUSES) -> None:
        self.folder, self.reporter, self.pauses = folder, reporter, pauses
        self._stop = threading.Event()
        folder.mkdir(parents=True, exist_ok=True)

    def fetch(self, wanted: Wanted) -> Blob:
        """For a small file, with no progress shown. Raises DownloadFailed."""
        return self._fetch(wanted, lambda _: None)

    def fetch_all(self, title: str, files: Sequence[Wanted]) -> list[Blob]:
        """Raises DownloadFailed."""
        sizes = [each.size for each in files if each.size is not None]
        total = sum(sizes) if len(sizes) == len(files) else None
        with self.reporter.transfer(title, total) as advance, ThreadPoolExecutor(AT_ONCE) as pool:
            try:
                return list(pool.map(lambda wanted: self._fetch(wanted, advance), files))
            except BaseException:
                self._stop.set()
                pool.shutdown(cancel_futures=True)
                self._stop.clear()
                raise

    def _fetch(self, wanted: Wanted, advance: Advance) -> Blob:
        identity = " ".join(wanted.checksums or wanted.urls)
        part = self.folder / f"{hashlib.sha256(identity.encode()).hexdigest()}.part"
        try:
            with locked(part) as file:
                # Looked for under the lock: whoever held it may have brought the file.
                if blob := self._cached(wanted):
                    part.unlink()
                    advance(blob.size)
                    return blob
                advance(file.seek(0, os.SEEK_END))
                try:
                    checksum = self._download(wanted, file, advance)
                except DownloadFailed:
                    if not file.seek(0, os.SEEK_END):
                        part.unlink()
                    raise
                return _blob(part.replace(self._path(wanted, checksum)), wanted, checksum)
        except OSError as cause:
            fix = "Make room for the cache, or put it elsewhere with --cache."
            reason = f"{self.folder} cannot be written to ({cause.strerror})"
            raise DownloadFailed(wanted.urls[0], reason, fix) from None

    def _path(self, wanted: Wanted, checksum: str) -> Path:
        return self.folder / f"{wanted.algorithm}-{checksum}"

    def _cached(self, wanted: Wanted) -> Blob | None:
        for checksum in wanted.checksums:
            path = self._path(wanted, checksum)
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                if _digest(file, wanted.algorithm) == checksum:
                    mark_used(path)
                    return _blob(path, wanted, checksum)
        return None

    def _download(self, wanted: Wanted, file: IO[bytes], advance: Advance) -> str:
        """Returns the file's checksum."""
        urls, pauses, furthest = list(wanted.urls), [0, *self.pauses], file.tell()
        if furthest and (checksum := _digest(file, wanted.algorithm)) in wanted.checksums:
            return checksum  # a build was stopped just as the file was whole
        while True:
            self._stop.wait(pauses.pop(0))
            for url in tuple(urls):
                if not wanted.checksums:
                    _start_again(file, advance)  # with no checksum, a mix of versions would pass
                had = file.seek(0, os.SEEK_END)
                try:
                    self._append(url, wanted, file, advance)
                    checksum = _digest(file, wanted.algorithm)
                    if checksum in (wanted.checksums or [checksum]):
                        return checksum
                    _start_again(file, advance)
                    failure = _refused(url, wanted, checksum)
                    transient = had > 0  # the fault may be in what an earlier attempt left
                except FAILURES as cause:
                    if getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                        raise
                    failure, transient = _failed(url, cause), _is_transient(url, cause)
                    if getattr(cause, "code", None) == 416:
                        _start_again(file, advance)
                    elif file.seek(0, os.SEEK_END) > furthest and wanted.checksums:
                        # A poor connection is retried for as long as it makes progress.
                        pauses, furthest = list(self.pauses), file.tell()
                if not transient:
                    urls.remove(url)
            if not (urls and pauses) or self._stop.is_set():
                raise failure

    def _append(self, url: str, wanted: Wanted, file: IO[bytes], advance: Advance) -> None:
        have = file.seek(0, os.SEEK_END)
        with open_url(url, have, wanted.proxy) as response:
            if have and getattr(response, "status", None) != 206:
                _start_again(file, advance)
            while piece := response.read(1 << 16):
                advance(file.write(piece))
                if self._stop.is_set():
                    raise OSError("it was stopped")
                if wanted.checksums and wanted.size is not None and file.tell() > wanted.size:
                    return  # it cannot be the file, and may have no end
            # A read in pieces does not complain of a connection that closed early.
            if getattr(response, "length", None):
                raise ConnectionError("the connection closed early")


def open_url(url: str, start: int = 0, proxy: str | None = None) -> Any:
    """Through the environment's proxy unless another is given, and with the host's login."""
    parts = urllib.parse.urlsplit(url)
    bare = url.replace(parts.netloc, parts.netloc.rpartition("@")[2], 1)
    request = urllib.request.Request(bare, headers={"Range": f"bytes={start}-"} if start else {})
    if login := login_for(url):
        token = base64.b64encode(":".join(login).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    proxies = None if proxy is None else dict.fromkeys(("http", "https") if proxy else (), proxy)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies))
    return opener.open(request, timeout=STALL_TIMEOUT)


def login_for(url: str) -> tuple[str, str] | None:
    """The user and the password: the URL's own, or those that ~/.netrc has for the host."""
    with contextlib.suppress(OSError, ValueError, netrc.NetrcParseError):
        parts = urllib.parse.urlsplit(url)
        if parts.username:
            return urllib.parse.unquote(parts.username), urllib.parse.unquote(parts.password or "")
        if login := netrc.netrc().hosts.get(parts.hostname or ""):
            return login[0], login[2] or ""
    return None


@contextlib.contextmanager
def locked(path: Path) -> Iterator[IO[bytes]]:
    """Open and lock a file, which another build may rename or remove while this one waits."""
    while True:
        with open(path, "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                named = path.stat()
            except FileNotFoundError:
                continue
            if os.path.samestat(named, os.fstat(file.fileno())):
                yield file
                return


def _blob(path: Path, wanted: Wanted, checksum: str) -> Blob:
    known = wanted.algorithm == "sha256"
    return Blob(path, checksum, path.stat().st_size) if known else Blob.of(path)


def _digest(file: Any, algorithm: str) -> str:
    file.seek(0)
    return hashlib.file_digest(file, algorithm).hexdigest()


def _start_again(file: IO[bytes], advance: Advance) -> None:
    advance(-file.seek(0, os.SEEK_END))
    file.seek(0)
    file.truncate()


def _is_transient(url: str, cause: Exception) -> bool:
    if isinstance(cause, urllib.error.HTTPError):
        return cause.code in TRANSIENT
    permanent = isinstance(cause, ValueError) or "CERTIFICATE" in str(cause)
    return not (permanent or url.startswith("file:"))


def _failed(url: str, cause: Exception) -> DownloadFailed:
    fix = "Check this machine's route and https_proxy, or name a mirror with --repo-map."
    if getattr(cause, "code", None) in (401, 403):
        fix = "Put the server's login in ~/.netrc, or name a mirror with --repo-map."
    return DownloadFailed(url, redact(str(reason_of(cause))), f"{fix} What has arrived is kept.")


def _refused(url: str, wanted: Wanted, checksum: str) -> DownloadFailed:
    return DownloadFailed(
        url,
        f"its {wanted.algorithm} is {checksum}, not {listed(wanted.checksums, 'or')}",
        "The server has another file than the one that was signed or named. If it is a mirror in "
        "the middle of an update, try again later.",
    )
