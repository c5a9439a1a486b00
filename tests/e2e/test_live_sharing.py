"""Nodes that need the same packages download them once, and trust no other node's copy."""

import re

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


def test_each_package_is_downloaded_once_and_a_reboot_does_not_wait_for_the_source(site):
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
