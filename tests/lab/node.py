"""One node: a systemd-nspawn container that behaves like a small server."""

import json
import shutil
import subprocess
import tempfile
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import cache, cuda, hardware, identity
from .disk import Disk
from .services import listens
from .shell import STANDINS, LabError, describe_failure, wait_until, write
from .spec import NodeSpec, check_name

if TYPE_CHECKING:
    from .lab import Lab

BOOT_SECONDS = 180
NSPAWN_OPTIONS = (
    "--boot",
    "--register=no",
    "--keep-unit",
    "--settings=no",
    "--console=read-only",
    "--resolv-conf=off",
    "--timezone=off",
    "--link-journal=no",
    "--capability=all",
    "--drop-capability=CAP_SYS_MODULE,CAP_SYS_RAWIO,CAP_SYS_TIME",
)


class Node:
    def __init__(self, lab: "Lab", name: str) -> None:
        self.lab, self.name = lab, name
        self.folder = lab.folder / "nodes" / name
        self.disk = Disk(self.folder)
        self.known_host = self.folder / "known_host"
        self._cgroup = lab.cgroup.child(f"node-{name}")
        self._machine = f"{lab.label}.{name}"
        self.hardware = self.folder / "hardware"
        self._console = self.folder / "console.log"

    def __repr__(self) -> str:
        return f"<Node {self.name}>"

    @cached_property
    def _record(self) -> dict[str, Any]:
        return json.loads((self.folder / "node.json").read_text())

    @property
    def address(self) -> str:
        return self._record["address"]

    @property
    def spec(self) -> NodeSpec:
        return NodeSpec(**self._record["spec"])

    def ssh_argv(self, user: str = "root") -> list[str]:
        """Append a command to run it on the node."""
        options = ["-o", "BatchMode=yes", "-o", "ConnectTimeout=30", *self.lab.ssh_options]
        key = str(self.lab.ssh_key)
        return ["ssh", "-F", "/dev/null", "-i", key, *options, f"{user}@{self.address}"]

    def run(
        self, command: str, check: bool = True, input: str | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run a shell command as root, over SSH."""
        result = subprocess.run(
            [*self.ssh_argv(), command], input=input or "", capture_output=True, text=True
        )
        if check and result.returncode:
            raise LabError(describe_failure(f"{self.name}: {command}", result))
        return result

    def reboot(self) -> None:
        before = self._boot_id()
        self.run("systemctl reboot", check=False)
        self._wait_for_boot(other_than=before)

    def power_off(self) -> None:
        """Pull the plug. Open connections are closed, and then the address stops answering."""
        self._release()
        self.lab.network.forget(self.address)

    def _release(self) -> None:
        self._cgroup.destroy()
        self.lab.network.unplug(self.name)
        for leftover in Path("/run/systemd/nspawn").glob(f"*/{self._machine}"):
            shutil.rmtree(leftover, ignore_errors=True)

    def power_on(self) -> None:
        if self._cgroup.running:
            return
        self._release()
        self.lab.network.plug(self.name, self.address)
        self._cgroup.child("power").start(
            *("sh", STANDINS / "host/power", self._cgroup.path / "machine", self.hardware),
            *NSPAWN_OPTIONS,
            f"--machine={self._machine}",
            f"--hostname={self.name}",
            f"--directory={self.disk.root}",
            f"--network-namespace-path={self.lab.network.namespace(self.name)}",
            *(f"--bind={store}:/var/lib/{store.name}" for store in self.disk.stores),
            f"--bind={self.hardware}:/run/lab",
            log=self._console,
        )
        self._wait_for_boot()

    def snapshot(self, name: str) -> None:
        """Keep the disk as it is now, for `NodeSpec(snapshot=name)`. The node only pauses."""
        check_name("snapshot", name)
        target = self.lab.snapshots / name
        if target.exists():
            raise LabError(f"snapshot {name} exists already")
        draft = target.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        with self._cgroup.frozen():
            self.disk.copy_to(draft)
        draft.rename(target)

    def lose_gpu(self, index: int, loudly: bool = False) -> None:
        """The card stays in sysfs and leaves nvidia-smi, for good.

        nvidia-smi still exits 0. With `loudly` it names the card and exits 15, until a reboot.
        """
        hardware.lose_gpu(self.hardware, index, loudly)

    def register(self, spec: NodeSpec, address: str) -> None:
        write(self.folder / "node.json", json.dumps({"spec": asdict(spec), "address": address}))

    def assemble(self) -> None:
        hardware.create(self.hardware, self.spec)
        if self.spec.snapshot:
            self.disk.clone(Disk(self.lab.snapshots / self.spec.snapshot))
        else:
            self.disk.create(self.lab.layers(self.spec.os))
            identity.enrol(self)
        identity.stamp(self)
        if self.spec.infiniband:  # It hides the real one of the package perftest.
            write(self.disk.root / "usr/local/bin/ib_write_bw", cuda.ib_write_bw(), 0o755)

    def destroy(self) -> None:
        self._release()
        self.disk.unmount()
        # Out of the list of nodes in one step: another process may be reading that list.
        with tempfile.TemporaryDirectory(prefix="removed-", dir=self.lab.folder) as removed:
            with cache.locked(self.lab.folder / "lock"):
                folder = self.folder.rename(Path(removed, self.name))
            shutil.rmtree(folder)

    def _boot_id(self) -> str:
        """Waits for the boot to finish. Empty if the node cannot be reached."""
        command = "systemctl is-system-running --wait; cat /proc/sys/kernel/random/boot_id"
        words = self.run(f"timeout {BOOT_SECONDS} {command}", check=False).stdout.split()
        return words[1] if len(words) == 2 and words[0] in ("running", "degraded") else ""

    def _wait_for_boot(self, other_than: str = "") -> None:
        def booted() -> bool:
            return listens(self.address, 22) and self._boot_id() not in ("", other_than)

        in_time = wait_until(lambda: not self._cgroup.running or booted(), BOOT_SECONDS)
        if not in_time or not self._cgroup.running:
            console = self._console.read_text(errors="replace")[-3000:]
            raise LabError(f"{self.name} did not boot. Its console ends with:\n{console}")
