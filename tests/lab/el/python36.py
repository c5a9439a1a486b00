"""A real Python 3.6 for EL 8 nodes, where the variable PYTHON36 names one."""

import json
import os
import shutil
from pathlib import Path

from ..shell import LabError, run

ENVIRONMENT = "usr/lib/provision-lab/platform-python"
DESCRIBE = (
    "import json, sys, sysconfig as c; print(json.dumps([sys.version[:4], sys.executable, "
    "c.get_path('stdlib'), c.get_config_var('LIBDIR')]))"
)


def named() -> str:
    return os.environ.get("PYTHON36", "")


def install(root: Path) -> None:
    """In place of the stand-in, which only reports that version."""
    version, program, standard_library, libraries = json.loads(run(named(), "-c", DESCRIBE).stdout)
    if version != "3.6.":
        raise LabError(f"PYTHON36 names {named()}, which is no Python 3.6")
    home = root / ENVIRONMENT
    shutil.rmtree(home)
    unused = shutil.ignore_patterns("test", "site-packages", "config-*", "*.opt-?.pyc")
    shutil.copytree(standard_library, home / "lib/python3.6", ignore=unused)
    (home / "bin").mkdir()
    shutil.copy(program, home / "bin/python")
    for library in Path(libraries).glob("libpython3.6*.so.*"):
        shutil.copy(library, root / "usr/lib")  # Where the loader needs no cache to find it.
