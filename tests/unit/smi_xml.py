"""What nvidia-smi would say of a node in tests/cases."""


def address(index):
    return f"0000:{0x17 + index:02x}:00.0"


def uuid(index):
    return f"GPU-{index:08}-0000-0000-0000-000000000000"


def smi_run(node):
    smi = node["smi"]
    if "status" in smi:
        return smi | {"status": None if smi["status"] == "timeout" else smi["status"]}
    process = f"<process_info><process_name>{smi.get('process')}</process_name></process_info>"
    gpus = "".join(
        f'<gpu id="0000{address(index).upper()}"><product_name>NVIDIA A100</product_name>'
        f"<uuid>{uuid(index)}</uuid>{smi.get('extra', '')}"
        f"<processes>{process if 'process' in smi else ''}</processes></gpu>"
        for index in smi.get("gpus", range(len(node["gpus"])))
    )
    version = f"<driver_version>{node['loaded'].split()[0]}</driver_version>"
    return {"stdout": f"<nvidia_smi_log>{version}{gpus}</nvidia_smi_log>"}
