"""The container registry: its certificate, and the test image in it."""

import hashlib
import json
import ssl
import urllib.request
from pathlib import Path

from . import debs
from .shell import run

REPOSITORY, TAG = "lab/busybox", "1"
MEDIA = "application/vnd.oci.image"


def make_certificates(folder: Path, address: str) -> None:
    """Write ca.crt, server.crt and server.key. The authority's key is not kept."""
    request = ("openssl", "req", "-x509", "-nodes", "-days", "365", "-config", "/dev/null")
    request += ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1")
    run(
        *request,
        *("-subj", "/CN=provision lab", "-keyout", folder / "ca.key", "-out", folder / "ca.crt"),
        *("-addext", "basicConstraints=critical,CA:true", "-addext", "keyUsage=keyCertSign"),
    )
    run(
        *request,
        *("-subj", f"/CN={address}", "-addext", f"subjectAltName=IP:{address}"),
        *("-CA", folder / "ca.crt", "-CAkey", folder / "ca.key"),
        *("-keyout", folder / "server.key", "-out", folder / "server.crt"),
    )
    (folder / "ca.key").unlink()


def push_test_image(server: str, authority: Path, busybox: Path, architecture: str) -> None:
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}),
        urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=authority)),
    )
    api = f"https://{server}/v2/{REPOSITORY}"

    def send(method: str, url: str, body: bytes, kind: str = "application/octet-stream") -> str:
        request = urllib.request.Request(url, body, {"Content-Type": kind}, method=method)
        with opener.open(request, timeout=30) as response:
            return response.headers["Location"]

    def upload(content: bytes, kind: str) -> dict[str, object]:
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        location = send("POST", f"{api}/blobs/uploads/", b"")
        send("PUT", f"{location}&digest={digest}", content)
        return {"mediaType": f"{MEDIA}.{kind}", "digest": digest, "size": len(content)}

    applets = set(run(busybox, "--list").stdout.split()) - {"busybox"}
    links = {f"bin/{applet}": "busybox" for applet in applets}
    files = debs.tar({"bin/busybox": busybox.read_bytes()}, links, programs=["bin/busybox"])
    layer = upload(files, "layer.v1.tar")
    config = {
        "architecture": architecture,
        "os": "linux",
        "config": {"Env": ["PATH=/usr/local/bin:/usr/bin:/bin"], "Cmd": ["sh"]},
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    }
    kind = f"{MEDIA}.manifest.v1+json"
    manifest = {
        "schemaVersion": 2,
        "mediaType": kind,
        "config": upload(json.dumps(config).encode(), "config.v1+json"),
        "layers": [layer],
    }
    send("PUT", f"{api}/manifests/{TAG}", json.dumps(manifest).encode(), kind)
