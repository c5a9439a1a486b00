"""Is a GPU's NVLink fabric healthy, and does it have all its PCIe lanes?"""

from collections.abc import Iterator

from provisioner.checks import Evidence, passive
from provisioner.outcome import Finding, warning


@passive(order=50)
def check_fabric_health(evidence: Evidence) -> Iterator[Finding]:
    for gpu in evidence.gpus:
        if gpu.fabric_status == "Success" and gpu.fabric_health not in (None, "Healthy"):
            yield warning(
                "fabric-degraded",
                f"The GPU at {gpu.address} gives its fabric's health as {gpu.fabric_health}.",
                "Run `provision verify --deep` for its links, and read the fabric manager's log.",
            )


@passive(order=60)
def check_pcie_width(evidence: Evidence) -> Iterator[Finding]:
    for gpu in evidence.gpus:
        # A guest sees neither the real slot nor how the host shares out its lanes.
        if gpu.virtual or not gpu.link_width or not gpu.max_link_width:
            continue
        slot = evidence.facts.health.slot_widths.get(gpu.address)
        possible = min(gpu.max_link_width, slot or gpu.max_link_width)
        if gpu.link_width < possible:
            yield warning(
                "pcie-link-narrow",
                f"The GPU at {gpu.address} runs on {gpu.link_width} of its {possible} PCIe lanes.",
                "Reseat the card and its riser, and look at how the firmware splits the slot's "
                "lanes.",
            )
