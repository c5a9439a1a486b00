"""Download a file the way the node's package manager would reach it."""

import hashlib
import http.client
import os
import ssl
import urllib.parse
import urllib.request
from typing import Any, Optional

from provisioner.node import packages, transfer
from provisioner.node.system import Json, redact, reveal

SILENCE = 30


def _open(url: str, route: Json) -> Any:
    """`route` has the planned `proxy`, the `direct` hosts and the site's `authorities`."""
    parts = urllib.parse.urlsplit(url)
    host = parts.hostname or ""
    proxy = reveal(route.get("proxy") or "") or packages.proxy(host, parts.scheme)
    proxies = {parts.scheme: proxy} if proxy else None  # None: the environment's
    if host in route.get("direct", ()):
        proxies = {}
    context = ssl.create_default_context()
    if route.get("authorities"):
        context.load_verify_locations(cadata=route["authorities"])
    handlers = (urllib.request.ProxyHandler(proxies), urllib.request.HTTPSHandler(context=context))
    return urllib.request.build_opener(*handlers).open(url, timeout=SILENCE)


def _failed(failure: Exception) -> Json:
    reason = getattr(failure, "reason", failure) if not hasattr(failure, "code") else failure
    return {"status": 1, "stdout": "", "stderr": redact(str(reason))}


def size(url: str, route: Json) -> Json:
    """Whether it can be had. `stdout` is its length, where the server gives one."""
    try:
        with _open(url, route) as response:
            return {"status": 0, "stdout": response.headers["Content-Length"] or "", "stderr": ""}
    except (OSError, ValueError, http.client.HTTPException) as failure:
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
                stalled = transfer.METER.add(len(piece))
                if stalled:
                    raise OSError(stalled)
                if most and written > most:
                    break
            # A read in pieces does not complain of a connection that closed early.
            if getattr(response, "length", None) and not most:
                raise OSError(f"the download stopped after {written} bytes")
    except (OSError, ValueError, http.client.HTTPException) as failure:
        return _failed(failure)
    transfer.METER.succeeded()
    return {"status": 0, "stdout": digest.hexdigest(), "stderr": ""}
