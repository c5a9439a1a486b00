"""Nodes that reach no proxy, mirror or registry go from bare to verified from one bundle.

The tests share one site, and follow one another.
"""

import re
import shutil

import pytest

from tests import fleet
from tests.command import run
from tests.e2e import probes
from tests.e2e.air_gap import DeadMirror, Outside, cut_off, epel_pin, install_controller, reached
from tests.e2e.conftest import Site
from tests.e2e.test_installed import SYSTEM_PATH
from tests.lab import runfile
from tests.unit.bundles import forged

DEBIAN, EL, RUNFILE = NAMES = "gpu01", "gpu02", "gpu03"
RUNFILE_VERSION, NEXT_DRIVER = "580.178.04", "595.91.07"
REPOSITORY_CONFIG = """
find /etc/apt/sources.list* /etc/apt/keyrings /var/lib/apt/lists /var/cache/apt/archives \
    /etc/yum.repos.d /etc/dnf/dnf.conf /var/cache/dnf -type f ! -name lock \
    -exec sha256sum {} + 2>/dev/null | sort
"""
LEFTOVERS = "ls -d /var/cache/provision* /var/tmp/provision* /tmp/provision* 2>/dev/null; true"


class AirGap(Site):
    def __init__(self, lab, folder):
        super().__init__(lab, folder / "inside")
        self.nodes = [*self.boot("bare"), *self.boot("bare", "bare", os="rocky9")]
        self.mirror = DeadMirror(lab)
        self.outside = Outside(lab, folder / "outside")
        versions = {"driver_version": fleet.DRIVER, "toolkit_version": fleet.TOOLKIT}
        from_runfile = {
            "driver_source": "runfile",
            "driver_version": RUNFILE_VERSION,
            "driver_runfile_url": runfile.url(lab, RUNFILE_VERSION),
            "driver_runfile_sha256": runfile.sha256(lab, RUNFILE_VERSION),
            "engine": "podman",
        }
        own = {DEBIAN: versions, EL: versions, RUNFILE: versions | from_runfile}
        prefixed = {
            name: {f"provision_{key}": value for key, value in each.items()}
            | {"provision_platforms": []}
            for name, each in own.items()
        }
        lab.write_inventory(self.inventory, self.names, prefixed)

    def carry_in(self, bundle):
        shutil.copy(bundle, self.folder)
        return "--bundle", bundle.name, "--trust", self.outside.trust, "-e", epel_pin(self.lab)

    def inside(self, *arguments):
        """The provision that came in the bundle."""
        program = self.folder / "controller/bin/provision"
        return run(program, "-i", "lab", *arguments, cwd=self.folder, env=SYSTEM_PATH)


@pytest.fixture(scope="module")
def gap(lab, tmp_path_factory):
    gap = AirGap(lab, tmp_path_factory.mktemp("gap"))
    try:
        for node in gap.nodes:
            cut_off(node, gap.mirror.port)
        yield gap
    finally:
        lab.remove(*gap.names)


@pytest.fixture(scope="module")
def bundle(gap):
    """Made outside from saved surveys. Gives the options that use it inside."""
    surveyed = gap.provision("plan", "--save-survey", "surveys")
    assert surveyed.states == dict.fromkeys(NAMES, "blocked"), surveyed
    assert "repo-unreachable" in surveyed.codes(DEBIAN)
    surveys = ("-i", gap.inventory, "--from-survey", gap.folder / "surveys")
    made = gap.outside.create("site.bundle", *surveys)
    options = gap.carry_in(made)
    install_controller(gap.folder / made.name, gap.outside.trust, gap.folder / "controller")
    for node in gap.nodes:
        gap.mirror.add_to(node)
    return options


@pytest.fixture(scope="module")
def installation(gap, bundle):
    before = [node.run(REPOSITORY_CONFIG).stdout for node in gap.nodes]
    result = gap.inside("--json", "--reboot", *bundle)
    assert (result.status, result.states) == (0, dict.fromkeys(NAMES, "changed")), result
    return result, before


def test_a_bundle_that_was_altered_is_refused_and_no_node_is_touched(gap, bundle):
    altered = gap.folder / "altered.bundle"
    shutil.copy(gap.folder / "site.bundle", altered)
    with open(altered, "r+b") as file:
        file.seek(altered.stat().st_size // 2)
        file.write(b"not what was signed")
    before = probes.files(gap.nodes[0])
    result = gap.inside("--reboot", "--bundle", altered, "--trust", gap.outside.trust)
    altered.unlink()
    assert result.status == 2, result
    assert "No node was touched" in result.stderr
    assert probes.files(gap.nodes[0]) == before


def test_a_bundle_that_nothing_vouches_for_touches_no_node(gap, bundle):
    before = probes.files(gap.nodes[0])
    result = gap.inside("--reboot", "--yes", "--bundle", "site.bundle")
    assert (result.status, "Nothing vouches for site.bundle" in result.stderr) == (2, True), result
    assert probes.files(gap.nodes[0]) == before


def test_a_node_that_the_bundle_does_not_cover_is_blocked_with_the_way_out(gap, bundle):
    before = probes.files(gap.nodes[0])
    newer = ("-e", f"provision_driver_version={NEXT_DRIVER}", "--limit", DEBIAN)
    result = gap.inside("--json", "--reboot", *bundle, *newer)
    assert (result.states, result.codes(DEBIAN)) == ({DEBIAN: "blocked"}, ["bundle-incomplete"])
    (finding,) = (each for each in result.nodes[DEBIAN]["findings"] if each["severity"] == "error")
    assert NEXT_DRIVER in finding["message"]
    assert "--since site.bundle" in finding["fix"]
    assert probes.files(gap.nodes[0]) == before


def test_nodes_refuse_a_package_that_its_vendor_did_not_sign(gap, bundle):
    """The operator vouches for the bundle, and its checksums are right."""
    made = forged(gap.folder / "site.bundle", gap.folder / "forged.bundle", "nvidia-persistenced")
    options = ("--bundle", made.name, "--digest", made.id, "-e", epel_pin(gap.lab))
    result = gap.inside("--json", "--reboot", *options, "--limit", f"{DEBIAN},{EL}")
    (gap.folder / "forged.bundle").unlink()
    assert result.states == {DEBIAN: "blocked", EL: "blocked"}, result
    for node in gap.nodes[:2]:
        assert result.codes(node.name) == ["bundle-signature-refused"], result
        assert "nvidia-persistenced" in str(result.nodes[node.name]["findings"])
        assert node.run(f"command -v dkms; {LEFTOVERS}").stdout == ""


def test_a_key_does_not_count_because_the_bundle_has_it(gap, bundle):
    unpinned = ("--bundle", "site.bundle", "--trust", gap.outside.trust, "--limit", EL)
    result = gap.inside("--json", "--reboot", *unpinned)
    assert (result.states, result.codes(EL)) == ({EL: "blocked"}, ["bundle-signature-refused"])
    assert "dkms is signed with the key" in str(result.nodes[EL]["findings"])


def test_bare_nodes_end_verified(gap, installation):
    result, _ = installation
    drivers = {name: node["driver"]["loaded"] for name, node in result.nodes.items()}
    assert drivers == {DEBIAN: fleet.DRIVER, EL: fleet.DRIVER, RUNFILE: RUNFILE_VERSION}
    debian, el, from_runfile = gap.nodes
    image = gap.lab.services.test_image
    for node in debian, el:
        listing = node.run(f"docker run --rm --network none --gpus all {image} nvidia-smi -L")
        assert listing.stdout.count("GPU-") == 2
    debian.run("dpkg --status docker.io build-essential dkms")
    from_runfile.run(f"command -v nvidia-uninstall && podman image exists {image}")
    assert [reached(node) for node in gap.nodes] == [[], [], []]


def test_the_nodes_own_repositories_are_neither_used_nor_changed(gap, installation):
    _, before = installation
    assert not gap.mirror.was_called
    assert [node.run(REPOSITORY_CONFIG).stdout for node in gap.nodes] == before
    assert [node.run(LEFTOVERS).stdout for node in gap.nodes] == ["", "", ""]


def test_a_second_run_changes_nothing(gap, bundle, installation):
    result = gap.inside("--json", *bundle)
    assert (result.status, result.states) == (0, dict.fromkeys(NAMES, "ok")), result


def test_an_update_from_a_request_is_small_and_upgrades_the_driver(gap, bundle, installation):
    upgrade = ("-e", f"provision_driver_version={NEXT_DRIVER}", "--limit", f"{DEBIAN},{EL}")
    asked = gap.inside("bundle", "request", "-o", "more.request", "--json", *upgrade)
    assert asked.status == 0, asked
    request = (gap.folder / "more.request").read_text()
    assert not re.search(r"gpu0|lab\.example|\d+\.\d+\.\d+\.\d+[:/]", request)
    assert len(request.splitlines()) < 150

    more = ("more.bundle", gap.folder / "more.request", asked, "--since", "site.bundle")
    update = gap.outside.create_for(*more, dead=gap.mirror.url)
    assert update.stat().st_size < (gap.folder / "site.bundle").stat().st_size / 20

    result = gap.inside("--json", "--reboot", "--yes", *gap.carry_in(update), *upgrade)
    assert (result.status, result.states) == (0, {DEBIAN: "changed", EL: "changed"}), result
    assert {node["driver"]["loaded"] for node in result.nodes.values()} == {NEXT_DRIVER}
    assert not gap.mirror.was_called
    assert [node.run(LEFTOVERS).stdout for node in gap.nodes] == ["", "", ""]
