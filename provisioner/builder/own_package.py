"""provision's own wheel and install.pyz, put together from the installation that is running."""

import base64
import csv
import hashlib
import io
import stat
import zipfile
from collections.abc import Iterator, Mapping
from importlib import metadata
from importlib.resources import files
from pathlib import Path

NAME = "gpu-provision"
ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("provisioner", "ansible_collections/gpu/provision")
WHEEL = b"Wheel-Version: 1.0\nGenerator: provision\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
MAIN = b"import sys\n\nfrom installer.main import main\n\nsys.exit(main(sys.argv))\n"


def own_wheel(folder: Path) -> Path:
    installed = metadata.distribution(NAME)
    stem = f"{NAME.replace('-', '_')}-{installed.version}"
    files = {
        path.relative_to(ROOT).as_posix(): path.read_bytes()
        for name in FOLDERS
        for path in _sources(ROOT / name)
    }
    for name in ("METADATA", "entry_points.txt"):
        files[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{stem}.dist-info/WHEEL"] = WHEEL
    path = folder / f"{stem}-py3-none-any.whl"
    path.write_bytes(zipped(with_record(files, f"{stem}.dist-info/RECORD")))
    return path


def _sources(folder: Path) -> Iterator[Path]:
    """Through a checkout's links, and without what Python and editors leave about."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "#", "__pycache__")) or path.name.endswith((".pyc", "~")):
            continue
        yield from _sources(path) if path.is_dir() else [path]


def with_record(files: Mapping[str, bytes], name: str) -> dict[str, bytes]:
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    for path, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode()
        rows.writerow([path, f"sha256={digest.rstrip('=')}", len(content)])
    rows.writerow([name, "", ""])
    return {**files, name: record.getvalue().encode()}


def zipped(files: Mapping[str, bytes]) -> bytes:
    """Not compressed, since that would make the bytes depend on this machine's zlib."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | 0o644) << 16
            archive.writestr(entry, content)
    return buffer.getvalue()


def launcher() -> bytes:
    modules = {
        f"installer/{each.name}": each.read_bytes()
        for each in files("provisioner.bundle.installer").iterdir()
        if each.name.endswith(".py")
    }
    return zipped({"__main__.py": MAIN} | dict(sorted(modules.items())))
