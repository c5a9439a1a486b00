"""What a container needs in order to use GPUs. Shared by nvidia-ctk, the runtime and the hook."""

import os
import re
import subprocess
import sys

HARDWARE = "/run/lab"  # Stands in for the ioctls through which the library reaches the driver.
LIBRARIES = ("libcuda", "libnvidia-ml", "libnvidia-ptxjitcompiler")
PROGRAMS = ("/usr/bin/nvidia-persistenced", "/usr/bin/nvidia-smi")
CONTROL_DEVICES = ("/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/nvidiactl")
NVML_ERRORS = {
    9: "Driver Not Loaded",
    12: "ERROR_LIBRARY_NOT_FOUND",
    15: "GPU is lost",
    18: "Driver/library version mismatch",
}


def read_lines(path):
    with open(path) as file:
        return file.read().splitlines()


def gpus():
    """Each GPU or MIG device as (index, UUID, device node). Exits if the driver does not work."""
    try:
        smi = subprocess.run(["/usr/bin/nvidia-smi", "-L"], capture_output=True, text=True)
    except FileNotFoundError:
        sys.exit(f"failed to initialize NVML: {NVML_ERRORS[12]}")
    if smi.returncode:
        sys.exit(f"failed to initialize NVML: {NVML_ERRORS.get(smi.returncode, 'Unknown Error')}")
    minors = {line.split()[3]: line.split()[0] for line in read_lines(f"{HARDWARE}/gpus")}
    found = []
    for index, uuid, rest in re.findall(
        r"(?m)^GPU (\d+): .* \(UUID: (.*)\)((?:\n .*)*)", smi.stdout
    ):
        instances = re.findall(r"Device +(\d+): \(UUID: (.*)\)", rest)
        names = [(f"{index}:{number}", name) for number, name in instances] or [(index, uuid)]
        found += [(*name, f"/dev/nvidia{minors[uuid]}") for name in names]
    return found


def control_devices():
    return [path for path in CONTROL_DEVICES if os.path.exists(path)]


def requested_devices(spec):
    """The device nodes that an OCI spec asks for through NVIDIA_VISIBLE_DEVICES."""
    env = dict(item.partition("=")[::2] for item in spec["process"].get("env", []))
    request = env.get("NVIDIA_VISIBLE_DEVICES", "")
    if request in ("", "void"):
        return []
    present, devices = gpus(), control_devices()
    for name in request.split(","):
        name = name.removeprefix("nvidia.com/gpu=")
        found = [node for index, uuid, node in present if name in ("all", index, uuid)]
        if not found and name != "none":
            sys.exit(
                f"failed to inject CDI devices: unresolvable CDI devices nvidia.com/gpu={name}"
            )
        devices += found
    return list(dict.fromkeys(devices))


def libraries():
    """Each library's file, by the path of its soname link."""
    version = read_lines(f"{HARDWARE}/kernel/version")[0]
    stems = [f"/usr/lib/@TRIPLET@/{name}.so" for name in LIBRARIES]
    files = {f"{stem}.1": f"{stem}.{version}" for stem in stems}
    return {link: file for link, file in files.items() if os.path.exists(file)}


def mounts():
    return [HARDWARE, *filter(os.path.exists, PROGRAMS), *libraries().values()]


def link_hook():
    args = ["nvidia-cdi-hook", "create-symlinks"]
    for link, file in libraries().items():
        args += ["--link", f"{os.path.basename(file)}::{link}"]
    return {"path": "/usr/bin/nvidia-cdi-hook", "args": args}
