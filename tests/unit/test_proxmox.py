"""A Proxmox VE host: what the real apt does under its pin, and what its bundle is to hold."""

import shutil
import subprocess

import pytest

from provisioner.builder.describe import describe, refused
from provisioner.planning.packages.apt_kernels import PATH
from provisioner.planning.plan import draft_of
from tests.small_debs import deb, publish, text_of
from tests.unit.pipeline import plan_cases
from tests.unit.test_request import surveyed, wanted


def kernel(version):
    series, image = version.rpartition(".")[0], f"proxmox-kernel-{version}-pve-signed"
    return [deb(image, version), deb(f"proxmox-kernel-{series}", version, Depends=image)]


@pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")
@pytest.mark.parametrize(("hold", "arriving"), [(True, {"6.14"}), (False, {"6.14", "6.17"})])
def test_an_upgrade_brings_the_fixes_of_the_series_and_not_the_next(
    store, tmp_path, hold, arriving
):
    installed = [
        *kernel("6.14.8-2"),
        deb("proxmox-default-kernel", "2.0.0", Depends="proxmox-kernel-6.14"),
    ]
    default = deb("proxmox-default-kernel", "2.0.2", Depends="proxmox-kernel-6.17")
    offered = [*installed, *kernel("6.14.11-4"), *kernel("6.17.2-1"), default]
    headers = {"proxmox-headers-6.14.8-2-pve": ["6.14.8-2"], "proxmox-headers-6.14": ["6.14.8-2"]}
    case = {"node": "proxmox", "apt": {"distro": headers}}
    plan_cases(store, {"pve": case | {"settings": {"provision_kernel_hold": hold}}})
    pins = [each for each in draft_of(store.load("pve").node()).needs.pins if each.path == PATH]

    root = tmp_path / "apt"
    publish(root / "repository", None, offered, suite="/")
    status = (text_of(stanza | {"Status": "install ok installed"}) for stanza, _ in installed)
    for path, text in {
        "etc/apt/sources.list": f"deb [trusted=yes] file:{root}/repository ./\n",
        "etc/apt/preferences": "".join(pin.content for pin in pins),
        "var/lib/dpkg/status": "\n".join(status),
        "var/cache/apt/archives/partial/.keep": "",
        "var/lib/apt/lists/partial/.keep": "",
        "config": f'Dir "{root}"; Dir::State::status "{root}/var/lib/dpkg/status";\n'
        'APT::Architecture "amd64";\n',
    }.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    script = "apt-get update && apt-get --simulate full-upgrade"
    environment = {"APT_CONFIG": str(root / "config"), "PATH": "/usr/bin:/bin"}
    said = subprocess.check_output(["sh", "-c", script], env=environment, text=True)

    assert {each for each in ("6.14", "6.17") if f"Inst proxmox-kernel-{each} " in said} == arriving


def test_a_bundle_has_proxmoxs_headers():
    (group,) = describe({"pve": surveyed("proxmox")})
    assert {"proxmox-headers-6.14.8-2-pve", "proxmox-headers-6.14"} <= set(wanted(group))


def test_a_bundle_can_have_proxmoxs_latest_kernel():
    (group,) = describe({"pve": surveyed("proxmox", kernel_version="latest")})
    assert list(refused(group, group.nodes[0])) == []
    assert "proxmox-default-kernel" in wanted(group)
