"""Nodes that need the same packages download them once, and trust no other node's copy."""

import random
import re
import shutil

from provisioner.planning.fleet.sharing import LEAST_BYTES
from tests.e2e import updates
from tests.lab.el.rpms import Contents, Rpm

VERSIONS = ("1.0-1", "1.1-1")
SHARED = "download-shared"
LEFT = "ls -d /run/provision-sharing; pgrep provision-share; find /var/cache -name '*.partial'"


def asked_of_the_mirror(site, node):
    """The vendor's packages that this node has downloaded itself."""
    log = (site.lab.services.folder / "repos.log").read_text()
    return re.findall(rf'(?m)^{node.address} .*"GET (\S+\.(?:deb|rpm)) ', log)


def installed(site, *arguments):
    (site.lab.services.folder / "repos.log").write_text("")
    result = site.provision(*arguments)
    assert (result.status, set(result.states.values())) == (0, {"changed"}), result
    return result


def with_old_tool(nodes, folder, url):
    """Each node has a large package, whose update is in `folder`. That is to be served at `url`."""
    ballast = random.Random(1).randbytes(2 * LEAST_BYTES)
    builds = [updates.deb("site-tool", version) for version in VERSIONS]
    for each in builds:
        each.files["opt/tool"] = ballast + each.version.encode()
    updates.publish_debs(nodes[0], "site", builds)
    shutil.copytree(nodes[0].disk.root / "srv/site", folder)
    for node in nodes:
        updates.install_by_hand(node, builds[0])
        node.run("cat >/etc/apt/sources.list.d/site.list", input=f"deb [trusted=yes] {url} ./\n")
    return builds


def test_each_package_is_downloaded_once_and_a_reboot_does_not_wait_for_the_sender(site):
    nodes = site.boot("bare", "bare", "bare")
    site.lab.write_inventory(
        site.inventory, site.names, {"gpu03": {"provision_share_downloads": False}}
    )
    result = installed(site, "--reboot")
    assert [SHARED in result.every_code(each.name) for each in nodes] == [True, True, False]
    first, second, alone = (asked_of_the_mirror(site, each) for each in nodes)
    assert alone and sorted(first + second) == sorted(alone)
    assert not (first and second)
    assert [each.run(LEFT, check=False).stdout for each in nodes] == [""] * 3


def test_nodes_that_cannot_reach_each_other_download_for_themselves(site):
    nodes = site.boot("bare", "bare", console=False)
    for one, other in (nodes, nodes[::-1]):
        one.run(f"ip route add blackhole {other.address}")
    installed(site)
    first, second = (asked_of_the_mirror(site, each) for each in nodes)
    assert first and sorted(first) == sorted(second)


def test_dnf_s_packages_and_those_for_a_rollback_are_downloaded_once(site):
    nodes = site.boot("converged", "converged", os="rocky9")
    ballast = random.Random(1).randbytes(2 * LEAST_BYTES)
    builds = [Rpm("site-tool", v, Contents({"opt/tool": ballast + v.encode()})) for v in VERSIONS]
    updates.publish_rpms(nodes[0], "site/tools", builds)
    shutil.copytree(nodes[0].disk.root / "srv/site", site.folder / "served")
    site.lab.services.publish(site.folder / "served")
    entry = f"[tools]\nbaseurl={site.lab.services.repo_url}/tools\ngpgcheck=0\n"
    for node in nodes:
        node.run("cat >/etc/yum.repos.d/tools.repo", input=entry)
        node.run(f"dnf --assumeyes install site-tool-{VERSIONS[0]}")
    installed(site, "--yes", "--reboot", "-e", "provision_os_update=true")
    asked = [path for node in nodes for path in asked_of_the_mirror(site, node)]
    assert sorted(path for path in asked if "site-tool" in path) == [
        f"/tools/{each.filename}" for each in builds
    ]
    for node in nodes:
        assert VERSIONS[1] in node.run("rpm --query site-tool").stdout
        assert f"site-tool@{VERSIONS[0]}.rpm" in node.run("ls /var/lib/provision/packages").stdout


def test_apt_s_packages_for_a_rollback_are_downloaded_once(site):
    nodes = site.boot("converged", "converged")
    builds = with_old_tool(nodes, site.folder / "served/debs", f"{site.lab.services.repo_url}/debs")
    site.lab.services.publish(site.folder / "served")
    installed(site, "--yes", "--reboot", "-e", "provision_os_update=true")
    asked = [path for node in nodes for path in asked_of_the_mirror(site, node)]
    assert sorted(path.rpartition("/")[2] for path in asked if "site-tool" in path) == [
        each.filename for each in builds
    ]
    for node in nodes:
        assert f"site-tool@{VERSIONS[0]}.deb" in node.run("ls /var/lib/provision/packages").stdout
