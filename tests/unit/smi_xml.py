"""What nvidia-smi and the CUDA probe would say of a node in tests/cases."""

import json

from provisioner.checks.compute import expected_digest


def address(index):
    return f"0000:{0x17 + index:02x}:00.0"


def uuid(index):
    return f"GPU-{index:08}-0000-0000-0000-000000000000"


def smi_run(node):
    """`extra` is XML for every GPU, and `only` for some, by index."""
    smi = node["smi"]
    if "status" in smi:
        return smi | {"status": None if smi["status"] == "timeout" else smi["status"]}
    process = f"<process_info><process_name>{smi.get('process')}</process_name></process_info>"
    gpus = "".join(
        f'<gpu id="0000{address(index).upper()}"><product_name>NVIDIA A100</product_name>'
        f"<uuid>{uuid(index)}</uuid>{smi.get('extra', '')}"
        f"{smi.get('only', {}).get(index, '')}"
        f"<processes>{process if 'process' in smi else ''}</processes></gpu>"
        for index in smi.get("gpus", range(len(node["gpus"])))
    )
    version = f"<driver_version>{node['loaded'].split()[0]}</driver_version>"
    return {"stdout": f"<nvidia_smi_log>{version}{gpus}</nvidia_smi_log>"}


def probe(index, **answer):
    """A good run of the probe, or one with this answer."""
    good = {"address": address(index).upper(), "digest": expected_digest()}
    return {"stdout": json.dumps(answer or good)}


def exercise(*indexes):
    return {"probes": {uuid(index): {uuid(index): probe(index)} for index in indexes}}
