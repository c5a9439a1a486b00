"""The virtual environment. It is made where it stays, since its scripts name their own path."""

import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Dict, Iterator, List, NamedTuple

from .errors import InstallError

PYTHON = "{}.{}".format(*sys.version_info)
RECORD = "provision-install.json"
# All that is ours in the folder. Whatever else the operator keeps there is left alone.
OURS = ("bin", "include", "lib", "lib64", "pyvenv.cfg")
BEFORE, WORK = ".before", ".work"
PACKAGES = f"lib/python{PYTHON}/site-packages"
SELDOM_IMPORTED = "/site-packages/(ansible_test|pip|pygments/lexers)/"


class Wheel(NamedTuple):
    name: str
    version: str
    file: str
    sha256: str


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Lock the folder. If the block fails, restore the folder to what it was."""
    existed = os.path.lexists(folder)
    fresh = not existed or (folder.is_dir() and not any(folder.iterdir()))
    if not (fresh or (folder / RECORD).is_file()):
        cause = f"{folder} exists, and was not installed from a bundle."
        raise InstallError(cause, "Name a new or empty folder after the bundle.")
    folder.mkdir(exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InstallError(
            f"Another installation into {folder} is running.", "Wait for it."
        ) from None
    except OSError:
        pass  # NFS cannot lock a folder
    try:
        (folder / RECORD).touch()
        _undo(folder)  # what an installation that was killed has left
        yield
    except BaseException:
        _undo(folder)
        if fresh:
            for name in (*OURS, RECORD):
                _remove(folder / name)
        if not existed:
            folder.rmdir()
        raise
    finally:
        os.close(lock)


def installed(folder: Path) -> Dict[str, Wheel]:
    """By name, the wheels that were put there for this Python and are there still."""
    try:
        record = json.loads((folder / RECORD).read_text())
        wheels = [Wheel(**each) for each in record["wheels"]]
        if record["folder"] != str(folder.resolve()):
            return {}
    except (ValueError, KeyError, TypeError):
        return {}
    there = {_plain(path.stem) for path in (folder / PACKAGES).glob("*.dist-info")}
    return {each.name: each for each in wheels if _plain(f"{each.name}-{each.version}") in there}


def install(folder: Path, wheels: List[Wheel], contents: Dict[Wheel, bytes]) -> None:
    """A wheel that has no content is installed already."""
    had, before, work = installed(folder), folder / BEFORE, folder / WORK
    work.mkdir()
    for wheel, content in contents.items():
        (work / wheel.file).write_bytes(content)
    _set_aside(folder)
    if had:
        shutil.copytree(before / "lib", folder / "lib", symlinks=True)
        others = shutil.ignore_patterns("python", "python3", "python3.*")
        shutil.copytree(before / "bin", folder / "bin", symlinks=True, ignore=others)
    _make_venv(folder)

    python = [str(folder / "bin/python"), "-I"]
    new_pip = [str(work / each.file / "pip") for each in contents if each.name == "pip"]
    pip = [*python, *(new_pip or ["-m", "pip"]), "--disable-pip-version-check", "--no-cache-dir"]
    dropped = set(had) - {each.name for each in wheels}
    if dropped:
        _run("pip", [*pip, "uninstall", "--yes", "--", *sorted(dropped)])
    if contents:
        flags = ["--no-index", "--no-deps", "--no-compile", "--force-reinstall"]
        _run("pip", [*pip, "install", *flags, *(str(work / each.file) for each in contents)])
    # Other users cannot write bytecode here. A file that does not compile is not for this Python.
    compile_all = ["-m", "compileall", "-qq", "-j0", "-x", SELDOM_IMPORTED, str(folder / PACKAGES)]
    subprocess.run([*python, *compile_all], stderr=subprocess.DEVNULL)
    _run("provision", [str(folder / "bin/provision"), "--version"])

    record = {"format": 1, "folder": str(folder.resolve()), "wheels": [w._asdict() for w in wheels]}
    (work / RECORD).write_text(json.dumps(record, indent=1))
    (work / RECORD).replace(folder / RECORD)
    before.rename(work / BEFORE)
    _remove(work)


def _set_aside(folder: Path) -> None:
    first = folder / WORK / BEFORE
    first.mkdir()
    shutil.copy(folder / RECORD, first)
    first.rename(folder / BEFORE)
    for name in OURS:
        if os.path.lexists(folder / name):
            (folder / name).rename(folder / BEFORE / name)


def _undo(folder: Path) -> None:
    if (folder / BEFORE).exists():
        for path in list((folder / BEFORE).iterdir()):
            if path.name != RECORD:
                _remove(folder / path.name)
            path.replace(folder / path.name)
        (folder / BEFORE).rmdir()
    _remove(folder / WORK)


def _make_venv(folder: Path) -> None:
    try:
        import_module("venv").create(str(folder), symlinks=True)
    except ImportError:
        fix = "Install the whole of Python's standard library: on Debian or Ubuntu, python3."
        raise InstallError(f"{sys.executable} has no venv module.", fix) from None
    except ValueError as cause:
        raise InstallError(str(cause), "Name another folder.") from None


def _run(program: str, argv: List[str]) -> None:
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PIP_", "PYTHON"))}
    environment["PIP_CONFIG_FILE"] = os.devnull  # which turns every file of pip's off
    done = subprocess.run(
        argv, env=environment, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if done.returncode:
        fix = "Check that the folder has room, and that its file system lets programs run."
        if "not a supported wheel" in done.stderr:
            fix = "Use the ordinary CPython, on a Linux with glibc 2.28 or newer."
        last_line = done.stderr.strip().rpartition("\n")[2].strip()[:400]
        raise InstallError(f"{program} failed, and nothing was changed: {last_line}", fix)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def _plain(name: str) -> str:
    return name.lower().replace("_", "-").replace(".", "-")
