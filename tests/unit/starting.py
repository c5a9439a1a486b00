"""Bundles that hold a tiny provision, and the running of them."""

import os
import platform
import sys
from pathlib import Path

import pip

from provisioner.builder.wheels import launcher, read_wheel
from provisioner.bundle.manifest import Contents, Controller, Extra, Wheel
from provisioner.bundle.progress import Reporter
from provisioner.bundle.writer import Blob, write_bundle
from tests.command import run
from tests.unit.bundles import made_here
from tests.unit.wheels import make_wheel

PYTHON, MACHINE = "{}.{}".format(*sys.version_info), platform.machine()
# The pip that is installed here, which starts much sooner than one in a wheel.
PIP = f"""
import sys, types
pip = sys.modules["pip"] = types.ModuleType("pip")
pip.__path__, pip.__file__ = [{str(Path(pip.__file__).parent)!r}], {pip.__file__!r}
pip.__version__ = {pip.__version__!r}
from pip._internal.cli.main import main
sys.exit(main())
"""


def make_bundle(path, code="print(1)", version="1", needs=("lib",), on=None, here=True, **options):
    """`code` is all that its provision does. `here` says that it counts as made by this user."""
    folder = path.parent / f"{path.name}-sources"
    folder.mkdir()
    files = {"app.py": f"def main():\n    {code}\n"}
    made = [
        make_wheel(folder, "pip", "99", files={"pip/__init__.py": "", "pip/__main__.py": PIP}),
        *(make_wheel(folder, name, "1", files={f"{name}.py": "# whole"}) for name in needs),
        make_wheel(folder, "gpu-provision", version, files=files, script="provision = app:main"),
    ]
    (folder / "filler").write_bytes(bytes(2_500_000 if options.get("split") else 1))
    filler, blobs = Blob.of(folder / "filler"), list(map(Blob.of, made))
    wheels = tuple(
        Wheel(name=about.name, version=about.version, file=blob.source.name, sha256=blob.sha256)
        for blob, about in zip(blobs, map(read_wheel, made), strict=True)
    )
    contents = Contents(
        controllers=tuple(
            Controller(python=python, machine=machine, wheels=wheels)
            for python, machine in on or [(PYTHON, MACHINE)]
        ),
        files=(Extra(name="filler", sha256=filler.sha256),),
    )
    by_checksum = {blob.sha256: blob for blob in (*blobs, filler)}
    made = write_bundle(
        path, contents, by_checksum, launcher=launcher(), reporter=Reporter(), **options
    )
    return made_here(made, path.parent / "state") if here else made


def start(folder, *arguments, python=sys.executable, **variables):
    """With no site packages, and a pip configuration that would spoil any installation."""
    (folder / "pip.conf").write_text("[global]\nrequire-hashes = true\n")
    spoilers = {"PIP_CONFIG_FILE": str(folder / "pip.conf"), "PIP_TARGET": os.devnull}
    variables = {"XDG_STATE_HOME": str(folder / "state")} | variables
    return run(python, "-S", *arguments, cwd=folder, env=spoilers | variables)


def refused(done):
    assert done.status == 2 and "Fix: " in done.stderr, done
    return done.stderr
