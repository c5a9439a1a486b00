"""Gather the driver's programs and libraries in one folder, laid out as nvidia-docker 1.0 did."""

from __future__ import annotations

import contextlib
import os
import re
import shutil

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: driver_volume
short_description: Build an nvidia-docker 1.0 driver volume
description:
  - Copies the installed driver into bin, lib and lib64. The volume appears whole or not at all.
author: The provision maintainers
options:
  path:
    description: The volume's folder, whose name is the driver's version.
    type: path
    required: true
"""

PROGRAMS = (
    "nvidia-smi",
    "nvidia-debugdump",
    "nvidia-persistenced",
    "nvidia-cuda-mps-control",
    "nvidia-cuda-mps-server",
)
# Beside these, every library whose file name ends in the driver's version is taken.
DISPATCH_LIBRARIES = re.compile(r"lib(GL|GLX|OpenGL|EGL|GLESv1_CM|GLESv2|GLdispatch)\.so")
EXTRA_LINKS = {"libcuda.so.1": "libcuda.so", "libGLX_nvidia.so.0": "libGLX_indirect.so.0"}
ESSENTIALS = ("bin/nvidia-smi", "lib64/libnvidia-ml.so.1", "lib64/libcuda.so.1")


def libraries(cache: str, version: str) -> list[tuple[str, str, str]]:
    """From `ldconfig -p`: each library's folder in the volume, its soname and its file."""
    found = []
    for soname, kind, link in re.findall(r"^\s+(\S+) \((.*?)\) => (.+)$", cache, re.MULTILINE):
        file = os.path.realpath(link)
        if file.endswith(f".so.{version}") or DISPATCH_LIBRARIES.match(soname):
            found.append(("lib64" if "64" in kind else "lib", soname, file))
    return found


def fill(module: AnsibleModule, folder: str, version: str) -> None:
    for part in ("bin", "lib", "lib64"):
        os.makedirs(f"{folder}/{part}")
    for name in PROGRAMS:
        program = module.get_bin_path(name)
        if program:
            shutil.copy2(program, f"{folder}/bin/{name}")
    ldconfig = module.get_bin_path("ldconfig", required=True)
    _, cache, _ = module.run_command([ldconfig, "-p"], check_rc=True)
    for part, soname, file in libraries(cache, version):
        name = os.path.basename(file)
        if not os.path.exists(f"{folder}/{part}/{name}"):
            shutil.copy2(file, f"{folder}/{part}/{name}")
        for link in (soname, EXTRA_LINKS.get(soname, soname)):
            with contextlib.suppress(FileExistsError):
                os.symlink(name, f"{folder}/{part}/{link}")


def flush(folder: str) -> None:
    """Without this, a power cut could leave empty files that pass for a whole volume."""
    for parent, _, names in os.walk(folder):
        for name in names:
            with open(f"{parent}/{name}", "rb") as file:
                os.fsync(file.fileno())


def lacking(folder: str) -> list[str]:
    return [name for name in ESSENTIALS if not os.path.exists(f"{folder}/{name}")]


def main() -> None:
    module = AnsibleModule(
        argument_spec={"path": {"type": "path", "required": True}}, supports_check_mode=True
    )
    path = module.params["path"]
    if not lacking(path) or module.check_mode:
        module.exit_json(changed=bool(lacking(path)))

    os.umask(0o022)  # sessions in the containers do not run as root
    parent, version = os.path.split(path)
    partial = f"{parent}/.{version}.partial"
    shutil.rmtree(partial, ignore_errors=True)
    try:
        fill(module, partial, version)
        if lacking(partial):
            module.fail_json(msg=f"Driver {version} has no {', '.join(lacking(partial))}.")
        flush(partial)
        shutil.rmtree(path, ignore_errors=True)
        os.rename(partial, path)
    except OSError as failure:
        module.fail_json(msg=f"{path} could not be built: {failure}")
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
