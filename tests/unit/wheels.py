"""Tiny wheels, and a workshop to fetch them in."""

from provisioner.builder.context import BuildContext
from provisioner.builder.downloads import Downloads
from provisioner.builder.urls import RepoMap
from provisioner.builder.wheels import with_record, zipped
from provisioner.bundle.progress import Reporter


def make_wheel(folder, name, version, *headers, tag="py3-none-any", files=None, script=None):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *headers]
    texts = (files or {}) | {
        f"{stem}.dist-info/METADATA": "\n".join(metadata) + "\n",
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    if script:
        texts[f"{stem}.dist-info/entry_points.txt"] = f"[console_scripts]\n{script}\n"
    contents = {path: text.encode() for path, text in texts.items()}
    path = folder / f"{stem}-{tag}.whl"
    path.write_bytes(zipped(with_record(contents, f"{stem}.dist-info/RECORD")))
    return path


def workshop_in(folder):
    cache, reporter = folder / "cache", Reporter()
    return BuildContext(folder, cache, Downloads(cache, reporter), RepoMap(), reporter)
