"""What a setting put on a node goes when the setting does, and the site's own stays."""

import json

import pytest

from tests import keys
from tests.lab import registry

DROP_INS = "/etc/systemd/system/docker.service.d"
# Nothing asks for it: the lab's own servers are reached directly.
PROXY = "http://proxy.example:3128"
OURS = """
find /etc /usr/local -name '*provision*' ! -type d | sort
dpkg-query -W | grep -e datacenter -e fabricmanager
cat /etc/nccl.conf; grep -c BEGIN /etc/ssl/certs/ca-certificates.crt
systemctl is-active nvidia-dcgm nvidia-fabricmanager provision-mig
nvidia-smi --query-gpu=mig.mode.current --format=csv
docker info --format '{{.HTTPSProxy}}'
"""


def changed(site, settings):
    run = site.provision("-e", json.dumps({"provision_platforms": []} | settings))
    assert run.states == {"gpu01": "changed"}, run
    return run


def behind_a_proxy(lab):
    return {"provision_proxy": PROXY, "provision_no_proxy": [".lab.example", lab.subnet]}


def test_a_node_is_as_before_once_its_settings_are_gone(site, lab):
    (node,) = site.boot("converged", gpus=("2330",))
    node.run("echo NCCL_DEBUG=WARN >/etc/nccl.conf")
    before = node.run(OURS).stdout
    registry.make_certificates(site.folder, lab.services.address)
    settings = behind_a_proxy(lab) | keys.pair("Site modules").settings
    settings |= {
        "provision_dcgm": True,
        "provision_mig": ["7g.80gb"],
        "provision_training": True,
        "provision_ca_certificate": str(site.folder / "ca.crt"),
    }
    changed(site, settings)
    node.run("systemctl is-active nvidia-dcgm && nvidia-smi -L | grep 7g.80gb")

    # An engine that will not start with another proxy gets the earlier one back.
    node.run(
        f"cat >{DROP_INS}/picky.conf",
        input=f"[Service]\nExecStartPre=sh -c '! grep other.example {DROP_INS}/*.env'\n",
    )
    other = {"provision_platforms": [], "provision_proxy": "http://other.example:3128"}
    refused = site.provision("--no-rollback", "-e", json.dumps(settings | other))
    assert "earlier config is back" in refused.nodes["gpu01"]["findings"][0]["message"], refused
    assert node.run("docker info --format '{{.HTTPSProxy}}'").stdout == f"{PROXY}\n"

    run = changed(site, {})
    removals = {"dcgm", "mig", "nccl", "training", "site-proxy"}
    assert {f"{name}-remove" for name in removals} <= set(run.changes("gpu01")), run
    assert node.run(OURS).stdout == before
    assert node.run("grep -rl 'PRIVATE KEY' /var/lib/provision", check=False).stdout == ""


@pytest.mark.slow
def test_the_sites_own_dcgm_stays(site):
    (node,) = site.boot("converged")
    node.run(
        "apt-get install -qy datacenter-gpu-manager-4-cuda13; systemctl disable --now nvidia-dcgm"
    )
    changed(site, {"provision_dcgm": True})
    changed(site, {})
    state = node.run("systemctl is-enabled nvidia-dcgm; pidof nv-hostengine", check=False)
    assert state.stdout == "disabled\n"

    node.run("systemctl enable --now nvidia-dcgm")
    assert site.provision("plan", "-e", '{"provision_platforms": []}').states == {"gpu01": "ok"}


@pytest.mark.slow
def test_dnfs_files_are_as_before_once_the_proxy_is_gone(site, lab):
    (node,) = site.boot("converged", os="rocky9")
    files = "cd /etc; stat -c %a dnf/dnf.conf; cat dnf/dnf.conf yum.repos.d/*"
    node.run("echo proxy=_none_ >>/etc/dnf/dnf.conf")
    before = node.run(files).stdout
    changed(site, behind_a_proxy(lab) | {"provision_proxy_login": "ops:secret"})
    assert "site-proxy-remove" in changed(site, {}).changes("gpu01")
    assert node.run(files).stdout == before
