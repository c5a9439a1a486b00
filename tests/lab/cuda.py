"""Build the stand-in libcuda from standins/libcuda."""

import tempfile
from functools import cache
from pathlib import Path

from .shell import STANDINS, run

MARK = b"RELEASE-GOES-HERE".ljust(32, b".")
OPTIONS = ("-std=gnu11", "-O1", "-s", "-shared", "-fPIC", "-fvisibility=hidden")


@cache
def _compiled() -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        output, sources = Path(folder, "libcuda.so"), sorted(STANDINS.glob("libcuda/*.c"))
        run("gcc", *OPTIONS, "-Wl,-soname,libcuda.so.1", "-o", output, *sources)
        return output.read_bytes()


def library(driver: str, cuda: str) -> bytes:
    """Releases differ only in their versions, so one compilation serves them all."""
    return _compiled().replace(MARK, f"{driver} {cuda}".encode().ljust(len(MARK), b"\0"))
