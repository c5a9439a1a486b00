"""Every process of a lab lives in a cgroup of that lab, which is how it is found and ended."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .shell import LabError, run, wait_until

# Joins the cgroup, then leaves the caller's session and process tree.
DETACH = 'echo $$ >"$1/cgroup.procs" && exec >>"$2" 2>&1 && shift 2 && cd / && exec setsid -f "$@"'


def mounts() -> list[tuple[Path, str]]:
    """Each mount point with its file system type."""
    rows = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    return [(Path(row[1]), row[2]) for row in rows]


class Cgroup:
    def __init__(self, name: str) -> None:
        self.name = name
        roots = [path for path, kind in mounts() if kind == "cgroup2"]
        if not roots:
            raise LabError("the lab needs cgroup v2, and this machine has none mounted")
        self.path = roots[0] / name

    def child(self, name: str) -> "Cgroup":
        return Cgroup(f"{self.name}/{name}")

    def start(self, *argv: object, log: Path, pass_fds: tuple[int, ...] = ()) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        run("sh", "-c", DETACH, "sh", self.path, log, *argv, pass_fds=pass_fds)

    def _reports(self, event: str) -> bool:
        try:
            return event in (self.path / "cgroup.events").read_text()
        except FileNotFoundError:
            return False

    @property
    def running(self) -> bool:
        return self._reports("populated 1")

    @contextmanager
    def frozen(self) -> Iterator[None]:
        if not self.running:
            yield
            return
        (self.path / "cgroup.freeze").write_text("1")
        try:
            if not wait_until(lambda: self._reports("frozen 1"), 30):
                raise LabError(f"{self.path} does not freeze")
            yield
        finally:
            (self.path / "cgroup.freeze").write_text("0")

    def destroy(self) -> None:
        if self.path.exists():
            (self.path / "cgroup.kill").write_text("1")
        if not wait_until(self._remove, 60):
            raise LabError(f"processes in {self.path} do not end")

    def _remove(self) -> bool:
        # On a hybrid host, systemd-nspawn mirrors its cgroup in the v1 hierarchy.
        tops = [path / self.name for path, kind in mounts() if kind in ("cgroup", "cgroup2")]
        for top in tops:
            for folder, _, _ in os.walk(top, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)
        return not any(top.exists() for top in tops)
