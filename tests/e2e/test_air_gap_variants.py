"""Other ways into and out of a bundle than that of test_air_gap.py."""

from pathlib import Path

import pytest

from tests.command import BIN, ROOT, run
from tests.e2e.air_gap import Outside, cut_off, epel_pin
from tests.e2e.test_air_gap import LEFTOVERS
from tests.lab import image

pytestmark = pytest.mark.slow


def test_el8_from_a_split_bundle_of_live_nodes_through_sudo(site, lab, tmp_path):
    (node,) = site.boot("bare", os="rocky8", gpus=("2330",) * 8, switches=4)
    cut_off(node)
    mirror = f"--repo-map=repo.lab.example:{image.REPO_PORT}={lab.services.repo_url}"
    create = ("bundle", "create", "-o", "site.bundle", "--split=5M", mirror)
    made = site.provision(
        *create, env={"SSL_CERT_FILE": _authorities(lab, tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    )
    assert made.status == 0, made
    assert len(list(site.folder.glob("site.bundle.00?"))) > 2

    (site.folder / "password").write_text(lab.sudo_password)
    login = ("-e", "ansible_user=ops", "--become-password-file=password")
    result = site.provision("--reboot", "--bundle=site.bundle", "-e", epel_pin(lab), *login)
    assert (result.status, result.states) == (0, {"gpu01": "changed"}), result
    node.run("rpm --query python3.12 && systemctl is-active nvidia-fabricmanager")
    assert node.run(LEFTOVERS).stdout == ""


def _authorities(lab, folder):
    system = Path("/etc/ssl/certs/ca-certificates.crt").read_text()
    (folder / "authorities.pem").write_text(system + lab.services.authority.read_text())
    return str(folder / "authorities.pem")


def test_a_bundle_for_a_target_serves_a_node_under_plain_ansible(site, lab, tmp_path):
    outside = Outside(lab, tmp_path / "outside")
    (node,) = site.boot("bare", os="rocky9")
    kernel = node.run("uname -r").stdout.strip()
    key = outside.folder / "rocky.asc"
    key.write_text(node.run("cat /etc/pki/rpm-gpg/*").stdout)
    cut_off(node)
    bundle = outside.create(
        "site.bundle",
        f"--target=os=rocky9,kernel={kernel},gpu=20b0",
        f"--repo-map=rocky={lab.services.repo_url}/rocky",
        f"--key={key}",
        *("-e", f"@{site.inventory}/group_vars/all.yml"),
    )
    settings = (
        f"provision_bundle={bundle} provision_bundle_trust={outside.trust} provision_reboot=1"
    )
    playbook = (ROOT / "playbooks/site.yml", "-i", site.inventory, "-e", settings)
    playbook += ("-e", epel_pin(lab))
    result = run(BIN / "ansible-playbook", *playbook, cwd=site.folder)
    assert result.status == 0, result
    assert node.run("nvidia-smi -L").stdout.count("GPU-") == 2
    assert node.run(LEFTOVERS).stdout == ""
