"""Images for the lab's registry: Debian's real PostgreSQL, and the stand-in master and agent.

`python -m tests.platforms.determined.images` pushes them.
"""

import gzip
import hashlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests import fleet
from tests.lab import base, cache, debs, host
from tests.lab.shell import run

STANDINS = Path(__file__).with_name("standins")
OLD, NEW, POSTGRES = "0.38.0", "0.38.1", "17"
PACKAGES = f"busybox,postgresql-{POSTGRES},python3,python3-psycopg2,util-linux"
UNUSED = ("usr/share/doc", "usr/share/i18n", "usr/share/locale", "usr/share/man", "var", "dev")
LARGE = ("*/libLLVM*", "*/libz3*", "*/libperl*", "*/perl*", "*/gconv")
MEDIA = "application/vnd.oci.image"


def _build_root(folder):
    root = folder / "root"
    options = ("--mode=root", "--variant=extract", f"--include={PACKAGES}")
    run("unshare", "--mount", "mmdebstrap", *options, base.SUITE, root, base.get().mirror)
    large = [path for pattern in LARGE for path in (root / "usr/lib").glob(pattern)]
    run("rm", "-rf", *(root / name for name in UNUSED), *large)
    for name in ("bin", "lib", "lib64"):
        if not (root / name).exists():
            (root / name).symlink_to(f"usr/{name}")
    for applet in run("chroot", root, "/usr/bin/busybox", "--list").stdout.split():
        if not (root / "usr/bin" / applet).exists():
            (root / "usr/bin" / applet).symlink_to("busybox")
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\npostgres:x:999:999::/:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\npostgres:x:999:\n")
    run("tar", "-C", root, "-cf", folder / "layer.tar", ".")
    shutil.rmtree(root)
    (folder / "id").write_text(_digest((folder / "layer.tar").read_bytes()))
    run("gzip", "-1", folder / "layer.tar")


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _push(lab, name, program, *variables):
    shared = cache.entry("determined-root", [PACKAGES, *UNUSED, *LARGE], _build_root)
    files = {f"usr/bin/{path.name}": path.read_bytes() for path in sorted(STANDINS.iterdir())}
    top = debs.tar(files, {}, programs=list(files))
    config = {
        "architecture": host.architecture(),
        "os": "linux",
        "config": {
            "Env": [f"PATH=/usr/lib/postgresql/{POSTGRES}/bin:/usr/bin", *variables],
            "Entrypoint": [program],
        },
        "rootfs": {"type": "layers", "diff_ids": [(shared / "id").read_text(), _digest(top)]},
    }
    with tempfile.TemporaryDirectory() as folder:

        def blob(content, kind):
            Path(folder, _digest(content).removeprefix("sha256:")).write_bytes(content)
            return {
                "mediaType": f"{MEDIA}.{kind}",
                "digest": _digest(content),
                "size": len(content),
            }

        layers = ((shared / "layer.tar.gz").read_bytes(), gzip.compress(top, mtime=0))
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{MEDIA}.manifest.v1+json",
            "config": blob(json.dumps(config).encode(), "config.v1+json"),
            "layers": [blob(layer, "layer.v1.tar+gzip") for layer in layers],
        }
        Path(folder, "manifest.json").write_text(json.dumps(manifest))
        trust = Path(folder, "trust")
        trust.mkdir()
        shutil.copy(lab.services.authority, trust)
        run("skopeo", "copy", "--dest-cert-dir", trust, f"dir:{folder}", f"docker://{name}")


def publish(lab):
    """Returns the settings that name the images."""
    registry = lab.services.registry
    repository, database = f"{registry}/determinedai", f"{registry}/postgres:{POSTGRES}"
    _push(lab, database, "postgres-entrypoint")
    for version in (OLD, NEW):
        for program in ("determined-master", "determined-agent"):
            _push(lab, f"{repository}/{program}:{version}", program, f"STANDIN_VERSION={version}")
    return {
        "provision_determined_repository": repository,
        "provision_determined_database_image": database,
    }


def real_client():
    """The Python of an environment that has Determined's own client."""

    def build(folder):
        run(sys.executable, "-m", "venv", folder)
        pip = (folder / "bin/python", "-m", "pip", "install", "--constraint", pins)
        run(*pip, f"determined=={NEW}", "setuptools")

    pins = Path(__file__).with_name("constraints.txt")
    return cache.entry("determined-client", [pins, sys.version], build) / "bin/python"


if __name__ == "__main__":
    publish(fleet.LAB)
