"""Programs from conda-forge that Debian lacks. The host needs no conda of its own."""

import sys
from pathlib import Path

from . import cache
from .shell import run, say

RATTLER = "py-rattler==0.30.0"
INSTALL = """
import asyncio, sys, rattler
async def install(prefix, downloads, *specs):
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)
asyncio.run(install(*sys.argv[1:]))
"""


def environment(*specs: str) -> Path:
    """The prefix that has these packages, such as `python=3.6.15`."""

    def installer(folder: Path) -> None:
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin/python", "-m", "pip", "install", RATTLER)

    def install(folder: Path) -> None:
        say(f"installing {', '.join(specs)} from conda-forge (once)")
        python = cache.entry("rattler", [RATTLER, sys.version], installer) / "bin/python"
        run(python, "-I", "-c", INSTALL, folder / "env", folder / "downloads", *specs)
        run("rm", "-rf", folder / "downloads")

    return cache.entry("conda", specs, install) / "env"
