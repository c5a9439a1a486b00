"""PCI ids: ranges of device ids, and the subsystem ids that tell a vGPU from its card."""

from functools import cache
from importlib.resources import files

import yaml


def in_ranges(device_id: str, ranges: tuple[str, ...]) -> bool:
    return any(span[:4] <= device_id <= span[5:] for span in ranges)


# Tell a vGPU from the card that it is a share of. Both have the same PCI device id.


def is_vgpu(device_id: str, subsystem_id: str) -> bool:
    return in_ranges(subsystem_id, _subsystems().get(device_id, ()))


@cache
def _subsystems() -> dict[str, tuple[str, ...]]:
    text = (files(__package__) / "vgpu.yml").read_text(encoding="utf-8")
    return {device: tuple(ranges.split()) for device, ranges in yaml.safe_load(text).items()}
