"""A node's PCI bus and GPUs, as the folder that standins/.../kernel.sh describes."""

import uuid
from pathlib import Path

from .shell import LabError, write
from .spec import NodeSpec

# Device id: architecture, MiB, name. Any other id works too, under a generic name.
MODELS = {
    "102d": ("Kepler", 11441, "Tesla K80"),
    "15f8": ("Pascal", 16384, "Tesla P100-PCIE-16GB"),
    "1db4": ("Volta", 16384, "Tesla V100-PCIE-16GB"),
    "1db5": ("Volta", 32768, "Tesla V100-SXM2-32GB"),
    "1eb8": ("Turing", 15360, "Tesla T4"),
    "20b0": ("Ampere", 40960, "NVIDIA A100-SXM4-40GB"),
    "20b2": ("Ampere", 81920, "NVIDIA A100-SXM4-80GB"),
    "2330": ("Hopper", 81559, "NVIDIA H100 80GB HBM3"),
    "2335": ("Hopper", 143771, "NVIDIA H200"),
    "26b9": ("Ada", 46068, "NVIDIA L40S"),
    "2901": ("Blackwell", 183359, "NVIDIA B200"),
}
UNKNOWN_MODEL = ("Unknown", 16384, "NVIDIA Graphics Device")
# Address: vendor, device, class.
BOARD = {
    "0000:00:00.0": ("8086", "09a2", "060000"),  # Host bridge
    "0000:00:17.0": ("8086", "a1d2", "010601"),  # SATA
    "0000:03:00.0": ("1a03", "2000", "030000"),  # The BMC's VGA
    "0000:04:00.0": ("15b3", "101d", "020000"),  # Ethernet
}


def _address(index: int) -> str:
    return f"0000:{0x17 + 3 * index:02x}:00.0"


def create(folder: Path, spec: NodeSpec) -> None:
    devices, lines = dict(BOARD), []
    for index, device in enumerate(spec.gpus):
        devices[_address(index)] = ("10de", device, "030200")
        architecture, memory, name = MODELS.get(device, UNKNOWN_MODEL)
        identity = f"{index} {_address(index)} {device} GPU-{uuid.uuid4()}"
        lines.append(f"{identity} {architecture} {memory} {name}\n")
    write(folder / "gpus", "".join(lines))
    for address, ids in devices.items():
        for file, value in zip(
            ("vendor", "device", "class", "revision"), (*ids, "a1"), strict=True
        ):
            write(folder / "pci/devices" / address / file, f"0x{value}\n")
    (folder / "pci/drivers").mkdir()
    (folder / "lost").mkdir()
    if spec.nouveau:
        (folder / "nouveau").touch()


def lose_gpu(folder: Path, index: int, loudly: bool) -> None:
    if index < 0 or not (folder / "pci/devices" / _address(index)).exists():
        raise LabError(f"the node has no GPU {index}")
    write(folder / "lost" / str(index), "Xid 79\n" if loudly else "")
