"""What doctor has a node reach for, and what it makes of the answers."""

import os
import subprocess

import pytest

from provisioner.planning import connectivity
from provisioner.remote.doctor import PART, look_script, parse_glance, parse_looks
from provisioner.settings.validate import validate
from provisioner.stages import on_node
from provisioner.stages.state import Record
from tests.loopback import dead_url, serving
from tests.unit import nodes

DRIVER, TOOLKIT = "developer.download.nvidia.com", "nvidia.github.io"


def node_of(name, **settings):
    settings = validate({f"provision_{key}": value for key, value in settings.items()})
    record = Record(name="gpu01", mode="plan", settings=settings)
    return on_node.survey(record, lambda *_: nodes.survey(name)).node()


def hosts(node, **options):
    return {each.url.split("/")[2]: each for each in connectivity.needed(node, **options)}


@pytest.mark.parametrize("planned", [True, False])
def test_a_bare_node_needs_the_vendors_that_its_settings_choose(planned):
    assert {DRIVER, TOOLKIT, "registry-1.docker.io"} <= {*hosts(node_of("bare"), planned=planned)}
    assert "download.docker.com" in hosts(node_of("rocky"), planned=planned)
    own = hosts(node_of("bare", driver_source="distro", engine="none"), planned=planned)
    assert not {DRIVER, TOOLKIT, "registry-1.docker.io"} & {*own}


def test_a_bundle_or_a_finished_node_needs_no_repository():
    assert connectivity.needed(node_of("bare", bundle="site.bundle")) == []
    assert all(each.registry for each in connectivity.needed(node_of("converged")))


def test_each_goes_the_way_that_the_settings_say():
    proxy = "http://proxy.example:3128"
    found = hosts(node_of("bare", proxy=proxy, no_proxy=[".github.io"]))
    assert (found[DRIVER].proxy, found[TOOLKIT].proxy) == (proxy, connectivity.DIRECT)
    # An engine does not use apt's proxy.
    found = hosts(node_of("bare"))
    assert (found[DRIVER].proxy, found["registry-1.docker.io"].proxy) == (None, connectivity.DIRECT)


@pytest.mark.parametrize(
    ("host", "said", "verdict"),
    [
        (DRIVER, "E: Failed to fetch u  File has unexpected size (9 != 1). Mirror", None),
        (DRIVER, "\nstatus 200 200\n", None),
        (DRIVER, "E: Failed to fetch u  404  Not Found [IP: 1 2]", "repo-unreachable error"),
        (DRIVER, "curl: (56) CONNECT tunnel failed\nstatus 000 407\n", "repo-unreachable error"),
        (DRIVER, "", "repo-unreachable error"),
        ("registry-1.docker.io", "E: Failed to fetch u  401  Unauthorized", None),
        (
            "registry-1.docker.io",
            "curl: (6) No host\nstatus 000 000\n",
            "registry-unreachable error",
        ),
        (
            "registry-1.docker.io",
            "curl: (60) SSL certificate problem\nstatus 000 000\n",
            "registry-unreachable warning",
        ),
    ],
)
def test_what_an_answer_means(host, said, verdict):
    node = node_of("bare")
    found = connectivity.judge(node, hosts(node)[host], *parse_looks(f"\n{PART}0\n{said}", 1)[0])
    assert (found and f"{found.code} {found.severity}") == verdict


def test_a_registry_that_has_a_mirror_is_not_vital():
    assert not hosts(node_of("bare"), mirrored=True)["registry-1.docker.io"].vital


@pytest.mark.parametrize("absent", [(), ("apt-helper",), ("apt-helper", "curl")])
def test_each_of_a_nodes_tools_gives_the_same_answers(tmp_path, absent):
    (tmp_path / "InRelease").write_text("an index")
    with serving(tmp_path) as site, dead_url() as dead:
        urls = (f"{site.url}/InRelease", f"{site.url}/absent", f"{dead}/")
        endpoints = [connectivity.Endpoint("", url, connectivity.DIRECT, "") for url in urls]
        by_proxy = connectivity.Endpoint("", f"{dead}/InRelease", site.url, "")
        script = look_script([*endpoints, by_proxy], {}, None)
        for tool in absent:
            script = script.replace(tool, "absent-tool")
        env = {"PATH": os.environ["PATH"]}
        said = subprocess.run(["sh", "-c", script], env=env, capture_output=True, text=True).stdout
    looks = parse_looks(said, 4)
    assert [status for status, _ in looks] == [200, 404, None, 200] and looks[2][1]


def test_a_node_without_python_is_known_by_what_its_shell_prints():
    files = {
        "machine": "x86_64",
        "/etc/os-release": "ID=rocky\nVERSION_ID=9.5",
        "/proc/sys/kernel/osrelease": "5.14.0-503.el9.x86_64",
        "/proc/sys/kernel/random/boot_id": "1",
        "/etc/yum.repos.d/site.repo": "[site]\nbaseurl=http://mirror.example/9",
    }
    facts = parse_glance("".join(f"\n{PART}{name}\n{text}\n" for name, text in files.items()))
    assert (facts.os.id, [each.id for each in facts.site.dnf_repositories]) == ("rocky", ["site"])
