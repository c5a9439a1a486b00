"""nvidia-peermem, which lets RDMA reach GPU memory, fits only the stack it was built against."""

import re

from provisioner.outcome import warning
from provisioner.planning.fabric_work import Work

REFUSED = re.compile(r"nvidia[-_]peermem: (Unknown symbol|disagrees about version of symbol)")


def plan_peermem(work: Work) -> None:
    draft, facts, target = work.draft, work.node.facts, work.target
    rdma, peermem = facts.fabric.rdma, facts.fabric.rdma.peermem
    refusal = next((line for line in facts.health.kernel_log if REFUSED.search(line)), None)
    if peermem.loaded or not (refusal or (peermem.stub and (rdma.ofed or peermem.at_boot))):
        return
    cause = f"the kernel says `{refusal}`" if refusal else "it was built without OFED"
    message = f"nvidia-peermem cannot load, so GPUDirect RDMA through it fails: {cause}."

    source = facts.driver.dkms_source(facts.driver.libraries)
    buildable = target and not target.prebuilt and (source or target.installs)
    if not (rdma.ofed and rdma.ofed_symbols and buildable):
        fix = "Install DOCA-OFED with its kernel sources, then build the driver again."
        if rdma.ofed and rdma.ofed_symbols:
            fix = f"Build the driver again against {rdma.ofed}."
        fix += " Or do without it: the open modules on Linux 5.12 or later use DMA-BUF."
        draft.findings.append(warning("peermem-unusable", message, fix))
        return

    draft.repair("peermem-unusable", message, f"builds the driver again against {rdma.ofed}")
    if source and target and not target.installs:
        draft.change("peermem-rebuild", f"Rebuild nvidia-peermem against {rdma.ofed}")
        work.peermem += [
            ("dkms", verb, "--force", source, "-k", facts.kernels.running)
            for verb in ("build", "install")
        ]
        if (refusal or peermem.at_boot) and not draft.reboot_reasons:
            work.peermem.append(("modprobe", "nvidia-peermem"))
