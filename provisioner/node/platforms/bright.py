"""Collect what a software image holds beside the usual, and what Bright says of it."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import List

from provisioner.node.packages import managers
from provisioner.node.system import Json, run

# Inside an image, process 1 is the shell that entered it, and still has the head node's root.
CMSH = ["chroot", "/proc/1/root", "/cm/local/apps/cmd/bin/cmsh", "-c"]
PACKAGES = ("cuda-driver", "cuda-driver-legacy*", "cm-docker", "cm-containerd")
AT_ONCE = 8


def software_image(command: str, deadline: float) -> Json:
    """Run a command in cmsh's `softwareimage` mode. `lock` and `unlock` change the cluster."""
    return run([*CMSH, f"softwareimage; {command}"], deadline, {"HOME": "/root"})


def collect(survey: Json, image: str, nodes: List[str], timeout: float) -> Json:
    end = time.monotonic() + timeout

    def ask(commands: str, wanted: str = "") -> Json:
        left = end - time.monotonic()
        if left <= 0:
            return {"status": None, "stdout": "", "stderr": f"no time left of {timeout:g} s"}
        answer = run([*CMSH, commands], left, {"HOME": "/root"})
        # The rest has serial numbers, even if cmsh then fails. A lone line is its complaint.
        lines = answer["stdout"].strip().splitlines()
        kept = [line for line in lines if wanted in line or len(lines) == 1]
        return dict(answer, stdout="\n".join(kept))

    def count(node: str) -> Json:
        return ask(f"device; use {node.partition('.')[0]}; sysinfo", "Number of GPUs")

    kernel = ask(f"softwareimage; use {os.path.basename(image)}; get kernelversion")
    locks = ask("softwareimage; islocked")
    with ThreadPoolExecutor(AT_ONCE) as pool:
        counts = list(pool.map(count, nodes))
    return {
        "kernel": kernel,
        "locks": locks,
        "sysinfo": {node: counts[index] for index, node in enumerate(nodes)},
        "packages": managers.current().installed(list(PACKAGES)),
        "unit_files": run(["systemctl", "--root=/", "list-unit-files", "--no-legend", "--full"]),
    }
