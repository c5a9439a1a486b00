"""Download a file the way the node's package manager would reach it, and notice a stall."""

import contextlib
import hashlib
import http.client
import math
import os
import shutil
import ssl
import time
import urllib.parse
import urllib.request
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence

from provisioner.node.packages import bundled, managers
from provisioner.node.system import Json, matches, modified, redact, reveal, run

STALL = 90
LEAST = 64 * 1024
"""A download has stalled if it brings less than LEAST bytes in STALL seconds."""
SAMPLES = 18
"""How often in that time a command's download is measured: a cache can have many files."""
STALLED = "the download has stalled"
SILENCE = 30
FAILURES = (OSError, ValueError, http.client.HTTPException)
RUNFILES = "/var/cache/provision"
UNUSED = 7 * 24 * 3600


class Meter:
    """Counts the bytes received, and notices a stall.

    One meter serves all of a call's downloads, or each of many files could take its own timeout.
    """

    def __init__(self) -> None:
        self.received = 0
        self.has_stalled = False
        self._counted = 0
        self._since: Optional[float] = None
        self._end = math.inf

    @contextlib.contextmanager
    def only_for(self, seconds: int) -> Iterator[None]:
        """A download gives up after that time, which is no stall."""
        self._end = time.monotonic() + seconds
        try:
            yield
        finally:
            self._end, self._since = math.inf, None

    def add(self, size: int) -> Optional[str]:
        """Returns why to give up, if it is time."""
        self.received += size
        now = time.monotonic()
        if now >= self._end:
            return "its time is up"
        if self._since is None or self.received - self._counted >= LEAST:
            self._counted, self._since = self.received, now
        if now - self._since < STALL:
            return None
        self.has_stalled = True
        return f"{STALLED}: next to nothing has arrived for {STALL} s"

    def succeeded(self) -> None:
        self._since = None

    def run(
        self,
        argv: List[str],
        deadline: float,
        into: Sequence[str],
        env: Optional[Dict[str, str]] = None,
    ) -> Json:
        """`into` are the folders that the command downloads into, if it downloads."""
        if not into:
            return run(argv, deadline, env)
        give_up = self.watch(lambda: _size(into))
        result = run(argv, deadline, env, give_up=give_up)
        if result["status"] == 0:
            self.succeeded()
        return result

    def watch(self, measure: Callable[[], int]) -> Callable[[], Optional[str]]:
        """A `give_up` for `system.run`, by a number of bytes that grows with the download."""
        size, when = measure(), time.monotonic()

        def give_up() -> Optional[str]:
            nonlocal size, when
            if time.monotonic() - when < STALL / SAMPLES:
                return None
            before, size, when = size, measure(), time.monotonic()
            return self.add(max(size - before, 0))

        self.add(0)
        return give_up


def _size(folders: Sequence[str]) -> int:
    total = 0
    for folder in folders:
        for above, _, names in os.walk(folder):
            for name in names:
                with contextlib.suppress(OSError):
                    total += os.lstat(os.path.join(above, name)).st_size
    return total


METER = Meter()


def _open(url: str, route: Json) -> Any:
    """`route` has the planned `proxy`, the `direct` hosts and the site's `authorities`."""
    parts = urllib.parse.urlsplit(url)
    host = parts.hostname or ""
    proxy = reveal(route.get("proxy") or "") or managers.current().proxy(host, parts.scheme)
    proxies = {parts.scheme: proxy} if proxy else None  # None: the environment's
    if host in route.get("direct", ()):
        proxies = {}
    context = ssl.create_default_context()
    if route.get("authorities"):
        context.load_verify_locations(cadata=route["authorities"])
    handlers = (urllib.request.ProxyHandler(proxies), urllib.request.HTTPSHandler(context=context))
    return urllib.request.build_opener(*handlers).open(url, timeout=SILENCE)


def reason_of(failure: Exception) -> object:
    """An HTTP error itself, or the error that urllib has wrapped."""
    return failure if hasattr(failure, "code") else getattr(failure, "reason", failure)


def _failed(failure: Exception) -> Json:
    return {"status": 1, "stdout": "", "stderr": redact(str(reason_of(failure)))}


def size(url: str, route: Json) -> Json:
    """Whether the URL can be downloaded. `stdout` is its length, where the server gives one."""
    try:
        with _open(url, route) as response:
            return {"status": 0, "stdout": response.headers["Content-Length"] or "", "stderr": ""}
    except FAILURES as failure:
        return _failed(failure)


def fetch(url: str, path: str, route: Json, most: Optional[int] = None) -> Json:
    """`stdout` is the SHA-256 of what was written."""
    digest, written = hashlib.sha256(), 0
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with _open(url, route) as response, open(path, "wb") as file:
            for piece in iter(lambda: response.read1(1 << 16), b""):
                digest.update(piece)
                written += file.write(piece)
                stalled = METER.add(len(piece))
                if stalled:
                    raise OSError(stalled)
                if most and written > most:
                    break
            # A read in pieces does not complain of a connection that closed early.
            if getattr(response, "length", None) and not most:
                raise OSError(f"the download stopped after {written} bytes")
    except FAILURES as failure:
        return _failed(failure)
    METER.succeeded()
    return {"status": 0, "stdout": digest.hexdigest(), "stderr": ""}


def keep_only(runfile: str) -> None:
    """Remove other .run files before a download, so that the folder never has more than one."""
    for path in matches(f"{os.path.dirname(runfile)}/NVIDIA-*.run*"):
        with contextlib.suppress(OSError):
            if path == runfile:
                os.utime(path)
            else:
                os.unlink(path)


def expire() -> None:
    """Remove the old downloads of failed runs. Only the run that has the node's lock may.

    A rollback needs none of them: what it installs is linked or copied into its own store.
    """
    for top in (RUNFILES, bundled.STAGING):
        paths = [top, *(f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names)]
        if time.time() - max(modified(path) or 0 for path in paths) > UNUSED:
            shutil.rmtree(top, ignore_errors=True)
