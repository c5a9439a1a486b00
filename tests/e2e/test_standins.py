"""The stand-ins fail where the real things would."""

import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from provisioner.node import cuda as product_probe
from tests.lab import NodeSpec, faults, firmware

pytestmark = pytest.mark.slow

VERSION = "595.71.05"
CLIENT = Path(__file__).with_name("cuda_client.py").read_text()
PTX = """
.version 6.0
.target sm_50
.address_size 64
.visible .entry twice(.param .u64 data, .param .u32 n) {
    .reg .pred %p; .reg .b32 %r<6>; .reg .b64 %rd<3>;
    ld.param.u64 %rd0, [data]; ld.param.u32 %r0, [n];
    mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ntid.x; mov.u32 %r3, %tid.x;
    mad.lo.s32 %r4, %r1, %r2, %r3;
    setp.ge.u32 %p, %r4, %r0;
    @%p bra DONE;  // past the end
    cvta.to.global.u64 %rd0, %rd0; mul.wide.u32 %rd1, %r4, 4; add.s64 %rd2, %rd0, %rd1;
    ld.global.u32 %r5, [%rd2]; mul.lo.u32 %r5, %r5, 2; st.global.u32 [%rd2+0], %r5;
DONE:
    ret;
}
"""
INSTALL = "apt-get install -qy --no-install-recommends"


@pytest.fixture(scope="module")
def installed(lab):
    """A snapshot with the driver, the fabric manager and DCGM, all put there by apt alone."""
    if not (lab.snapshots / "standins").exists():
        (node,) = lab.add(NodeSpec("standins"))
        folder = "cuda/debian13/$(uname -m | sed s/aarch64/sbsa/)"
        source = f"deb [trusted=yes] {lab.services.repo_url}/{folder} /"
        pin = f"Package: *nvidia* libcuda1\nPin: version {VERSION}*\nPin-Priority: 600\n"
        try:
            node.run(f'echo "{source}" >/etc/apt/sources.list.d/cuda.list')
            node.run("cat >/etc/apt/preferences.d/nvidia && apt-get update", input=pin)
            node.run(f"{INSTALL} linux-headers-$(uname -r) dkms gcc make")
            node.run(
                f"{INSTALL} nvidia-kernel-open-dkms nvidia-driver-cuda nvidia-fabricmanager"
                " datacenter-gpu-manager-4-cuda13"
            )
            node.snapshot("standins")
        finally:
            lab.remove(node.name)
    return "standins"


@pytest.fixture
def boot(lab, installed):
    def boot(**spec):
        (node,) = lab.add(NodeSpec("standin", **{"snapshot": installed, "nouveau": False} | spec))
        node.run("nvidia-smi", check=False)  # Makes /dev/nvidia-uvm.
        return node

    yield boot
    lab.remove("standin")


def cuda(node, ptx=PTX, env=""):
    return node.run(f"{env} python3 -c {shlex.quote(CLIENT)}", input=ptx).stdout.split()


def smi(node, path):
    log = ElementTree.fromstring(node.run("nvidia-smi -q -x").stdout)
    return [gpu.findtext(f".//{path}") for gpu in log.iter("gpu")]


def refusal(node, command):
    result = node.run(command, check=False)
    assert result.returncode, result.stdout
    return result.stdout + result.stderr


def test_libcuda_runs_the_kernel_that_it_is_given(boot):
    node = boot()
    assert cuda(node, env="CUDA_CACHE_DISABLE=1") == ["right", "right"]
    node.run("test ! -e .nv")
    for old, new, outcome in (
        ("%r5, %r5, 2", "%r5, %r5, 3", "wrong"),
        ("@%p bra DONE;", "", "ILLEGAL_ADDRESS"),
        ("mul.lo.u32", "mul.f32", "INVALID_PTX"),
        ("%r<6>", "%r<5>", "INVALID_PTX"),
        ("mul.wide.u32", "mul.lo.u32", "INVALID_PTX"),
        ("sm_50", "sm_90", "INVALID_PTX"),
        ("6.0", "9.9", "UNSUPPORTED_PTX_VERSION"),
        ("twice", "thrice", "NOT_FOUND"),
    ):
        assert cuda(node, PTX.replace(old, new))[0] == outcome, new
    node.run("test -e .nv/ComputeCache/index")
    probe = node.run("python3", input=Path(product_probe.__file__).read_text()).stdout
    assert "error" not in json.loads(probe)
    faults.miscompute(node, 1)
    assert cuda(node) == ["right", "wrong"]
    assert cuda(node, env=f"CUDA_VISIBLE_DEVICES={smi(node, 'uuid')[1]},7,0") == ["wrong"]
    assert cuda(node, env="CUDA_VISIBLE_DEVICES=") == ["NO_DEVICE"]
    faults.hang_kernels(node, 0)
    assert cuda(node, env="! timeout 1") == []
    faults.repair(node)
    node.run("nvidia-smi -i 1 -c 3")
    assert cuda(node) == ["right", "right"]
    faults.start_job(node, 1)
    assert cuda(node) == ["right", "DEVICE_UNAVAILABLE"]
    node.run("rm /dev/nvidia-uvm")
    assert cuda(node) == ["UNKNOWN"]
    node.run(f"{INSTALL} libcuda1=595.91.07-1 libnvidia-ptxjitcompiler1=595.91.07-1")
    assert cuda(node) == ["SYSTEM_DRIVER_MISMATCH"]


def test_faults_show_until_a_reboot_clears_those_that_it_would(boot):
    node = boot(gpus=("20b0", "1eb8"))
    faults.error_state(node, 0)
    faults.uncorrected_ecc(node, 0, 2)
    faults.pending_remap(node, 0)
    faults.pending_remap(node, 1)
    faults.narrow_link(node, 1)
    faults.flash_vbios(node, 1, "90.00.00.00.07")
    faults.xid(node, 1, 79)
    assert "ERR!" in node.run("nvidia-smi").stdout
    assert smi(node, "volatile/dram_uncorrectable") == ["2", "0"]
    assert smi(node, "remapped_row_pending") == ["Yes", None]
    assert smi(node, "pending_retirement") == ["N/A", "Yes"]
    assert smi(node, "vbios_version")[1] == "90.00.00.00.07"
    log = node.run("dmesg").stdout
    assert "Linux version 6.12.10-1-lab" in log.splitlines()[0]
    assert "NVRM: Xid (PCI:0000:1a:00): 79" in log
    faults.hang_smi(node, 1)
    assert node.run("timeout 1 nvidia-smi -L", check=False).returncode == 124

    node.reboot()
    assert smi(node, "gpu_recovery_action") == ["None", "None"]
    assert smi(node, "volatile/dram_uncorrectable") == ["0", "0"]
    assert smi(node, "aggregate/dram_uncorrectable") == ["2", "0"]
    assert smi(node, "current_link_width") == ["16x", "8x"]
    assert "Xid" not in node.run("dmesg").stdout


def test_switches_need_a_fabric_manager_of_the_drivers_version(boot):
    node = boot(gpus=("2330", "2330"), switches=4)
    assert (cuda(node), smi(node, "fabric/state")) == (["SYSTEM_NOT_READY"], ["In Progress"] * 2)
    assert '"error_id" : 112' in refusal(node, "dcgmi diag -r 1 -j")
    node.run("systemctl start nvidia-fabricmanager nvidia-dcgm")
    assert (cuda(node), smi(node, "fabric/state")) == (["right"] * 2, ["Completed"] * 2)
    assert smi(node, "pid") == [None, None]
    report = json.loads(node.run("dcgmi diag -r 3 -j").stdout)
    assert len(report["DCGM Diagnostic"]["test_categories"]) == 3
    faults.nvlink_down(node, 1, 17)
    assert node.run("nvidia-smi nvlink --status").stdout.endswith("Link 17: <inactive>\n")
    node.run(f"systemctl stop nvidia-fabricmanager && {INSTALL} nvidia-fabricmanager=595.91.07-1")
    assert "don't match with driver version" in refusal(node, "nvidia-fabricmanager-start.sh")
    assert cuda(node) == ["SYSTEM_NOT_READY"]


def test_blackwell_switches_need_the_subnet_manager_too(boot):
    node = boot(gpus=("2901",), switches=2, infiniband=1)
    assert node.run("cat /sys/class/infiniband/mlx5_0/ports/1/state").stdout == "4: ACTIVE\n"
    assert node.run("cat /sys/class/net/lo/type").stdout == "772\n"
    for complaint, cure in (
        ("ibstat", "ln -s true /usr/bin/ibstat"),
        ("ib_umad", "modprobe ib_umad"),
        ("nvlsm", f"{INSTALL} nvlsm"),
    ):
        assert complaint in refusal(node, "nvidia-fabricmanager-start.sh")
        node.run(cure)
    node.run("systemctl start nvidia-fabricmanager")
    assert cuda(node) == ["right"]


def test_mig_outlasts_a_reboot_only_as_amperes_mode(boot):
    node = boot(gpus=("20b2", "2330"))
    assert "NV_WARN_NOTHING_TO_DO" in refusal(node, "nvidia-fabricmanager-start.sh")
    faults.start_job(node, 0)
    assert "pending enable state" in node.run("nvidia-smi -mig 1").stdout
    assert smi(node, "current_mig") == ["Disabled", "Enabled"]
    node.run("systemctl stop job && nvidia-smi -i 0 -mig 1")
    assert cuda(node) == ["NO_DEVICE"]
    assert "Insufficient Resources" in refusal(node, "nvidia-smi mig -i 0 -cgi 19,19,14,9 -C")
    assert "In use" in refusal(node, "nvidia-smi mig -i 0 -dgi")
    node.run("nvidia-smi mig -i 0 -dci && nvidia-smi mig -i 0 -dgi")
    node.run("nvidia-smi mig -cgi 3g.40gb,2g.20gb,19,19 -C")
    assert node.run("nvidia-smi -L").stdout.count("  MIG ") == 8
    assert cuda(node) == ["right"]
    node.reboot()
    assert smi(node, "current_mig") == ["Enabled", "Disabled"]
    assert "MIG " not in node.run("nvidia-smi -L").stdout


def test_secure_boot_takes_a_module_only_once_its_key_is_enrolled(boot):
    node = boot(secure_boot=True)
    assert node.run("mokutil --sb-state").stdout == "SecureBoot enabled\n"
    assert node.run("modinfo -F signer nvidia").stdout == "DKMS module signing key\n"
    assert "Key was rejected by service" in refusal(node, "modprobe nvidia")
    assert "unavailable key is rejected" in node.run("dmesg").stdout
    node.run("mokutil --import /var/lib/dkms/mok.pub", input="secret\nsecret\n")
    firmware.confirm_enrolment(node)
    assert "already enrolled" in refusal(node, "mokutil --test-key /var/lib/dkms/mok.pub")
    node.run("nvidia-smi")
    node.run("tail -c +49 /sys/firmware/efi/efivars/MokListRT-* | cmp - /var/lib/dkms/mok.pub")


def test_the_module_reads_its_options_and_leaves_vfio_alone(boot):
    node = boot(vfio=(0,))
    assert smi(node, "minor_number") == ["1"]
    assert "already bound to vfio-pci" in node.run("dmesg").stdout
    node.run("systemctl stop nvidia-persistenced && modprobe -r nvidia-uvm")
    assert node.run("cat /sys/module/nvidia/refcnt").stdout == "0\n"
    faults.start_job(node, 1)
    assert node.run("cat /sys/module/nvidia/refcnt").stdout == "1\n"
    assert "is in use" in refusal(node, "modprobe -r nvidia")
    node.run("systemctl stop job && modprobe -r nvidia")
    assert "Invalid argument" in refusal(node, "modprobe nvidia NVreg_EnableMSI=no")
    options = "options nvidia NVreg_RestrictProfilingToAdminUsers=0 NVreg_RegistryDwords=A=1"
    node.run("cat >/etc/modprobe.d/site.conf && modprobe nvidia", input=options)
    params = node.run("cat /proc/driver/nvidia/params").stdout.splitlines()
    assert {"RmProfilingAdminOnly: 0", 'RegistryDwords: "A=1"', "EnableMSI: 1"} <= set(params)
    node.run("modprobe nvidia-uvm uvm_disable_hmm=1")
    assert node.run("cat /sys/module/nvidia_uvm/parameters/uvm_disable_hmm").stdout == "Y\n"


def test_a_card_that_is_dead_at_boot_stays_unbound(boot):
    node = boot()
    node.lose_gpu(0)
    node.reboot()
    assert node.run("ls /sys/bus/pci/drivers/nvidia").stdout == "0000:1a:00.0\n"
    assert "\n               NVRM: fallen off the bus" in node.run("dmesg").stdout
    node.lose_gpu(1)
    assert node.run("nvidia-smi -L").stdout == "No devices found.\n"
    assert node.run("nvidia-smi", check=False).returncode == 6


def test_modprobe_follows_debians_names(boot):
    node = boot()
    node.run("systemctl stop nvidia-persistenced && modprobe -r nvidia-uvm nvidia")
    node.run("cd /lib/modules/*/updates/dkms && mv nvidia.ko nvidia-current.ko && depmod")
    assert "not found" in refusal(node, "modprobe nvidia")
    config = "install nvidia modprobe -i nvidia-current\noptions nvidia-current NVreg_EnableMSI=0\n"
    node.run("cat >/etc/modprobe.d/nvidia.conf && modprobe nvidia", input=config)
    assert "EnableMSI: 0" in node.run("cat /proc/driver/nvidia/params").stdout
