import platform

import pytest

from provisioner.builder.targets import default_system, local_mirrors
from provisioner.builder.trust import key_path
from provisioner.catalog import load_catalog
from provisioner.survey.entries import CRB
from provisioner.survey.origins import Source

SYSTEMS = load_catalog().systems
EVERY = [
    (os, release.version, machine)
    for release in SYSTEMS.releases
    for os in SYSTEMS.families[release.family].ids or [release.family]
    for machine in SYSTEMS.architectures
]


def test_every_supported_system_has_its_archives():
    for os, version, machine in EVERY:
        defaults = default_system(os, version, machine)
        assert all(each.keys and each.url.startswith("alias:") for each in defaults.sources)
        if os in SYSTEMS.families["el"].ids:
            assert len(defaults.sources) >= 3
            assert [bool(CRB.fullmatch(s.id)) for s in defaults.sources if not s.enabled] == [True]
            assert all(machine in each.url for each in defaults.sources)
        else:
            suites = [each.suite.removeprefix(defaults.codename) for each in defaults.sources]
            assert suites == ["", "-updates", "-security"]
            assert all(f"/{os}-archive" in key_path(each) for each in defaults.sources)


@pytest.mark.parametrize(
    ("system", "codename", "flavour", "url"),
    [
        (("debian", "13", "aarch64"), "trixie", "arm64", "alias:debian"),
        (("ubuntu", "24.04", "x86_64"), "noble", "generic", "alias:ubuntu"),
        (("ubuntu", "22.04", "aarch64"), "jammy", "generic", "alias:ubuntu-ports"),
        (("rocky", "9.5", "x86_64"), "", "", "alias:rocky/9/BaseOS/x86_64/os"),
    ],
)
def test_a_system(system, codename, flavour, url):
    found = default_system(*system)
    assert (found.codename, found.kernel_flavour, found.sources[0].url) == (codename, flavour, url)


@pytest.mark.parametrize(
    "system", [("arch", "1", "x86_64"), ("ubuntu", "24.10", "x86_64"), ("debian", "13", "s390x")]
)
def test_an_unknown_system(system):
    assert default_system(*system) is None


def test_a_keyrings_path_follows_from_the_keys_alone():
    def path(url, *keys):
        return key_path(Source(url=url, keys=[key * 40 for key in keys]))

    assert path("http://a.example", "A", "B") == path("http://b.example", "B", "A")
    assert path("http://a.example", "A", "B") != path("http://a.example", "A")
    assert path("http://a.example", "A").startswith("/etc/apt/keyrings/site-")


def test_a_debian_machine_knows_debians_mirrors(tmp_path):
    (tmp_path / "sources.list.d").mkdir()
    (tmp_path / "sources.list.d/a.list").write_text(
        "deb [signed-by=/etc/apt/keyrings/vendor.asc] http://vendor.example/debian bookworm main\n"
        "deb cdrom:[Debian]/ bookworm main\n"
    )
    (tmp_path / "sources.list.d/b.list.off").write_text("deb http://off.example bookworm main\n")
    (tmp_path / "sources.list.d/debian.sources").write_text(
        "\n".join(
            f"Types: deb\nURIs: http://me:s3cret@{host}.example/\nSuites: {suite}\n"
            "Components: main\nSigned-By: /usr/share/keyrings/debian-archive-keyring.gpg\n"
            for host, suite in (("security", "forky-security"), ("mirror", "forky"))
        )
    )
    assert dict(local_mirrors(tmp_path).pairs) == {
        "alias:debian": "http://mirror.example",
        "alias:debian-security": "http://security.example",
    }


@pytest.mark.parametrize(("machine", "alias"), [("x86_64", "ubuntu"), ("aarch64", "ubuntu-ports")])
def test_an_ubuntu_machine_knows_the_mirror_of_its_kind(tmp_path, monkeypatch, machine, alias):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    (tmp_path / "sources.list").write_text(
        "deb http://ppa.example/someone/ubuntu jammy main\n"
        "deb http://mirror.example/ubuntu jammy main universe\n"
        "deb http://mirror.example/ubuntu jammy-updates main universe\n"
    )
    assert local_mirrors(tmp_path).pairs == ((f"alias:{alias}", "http://mirror.example/ubuntu"),)


def test_a_machine_without_apt_knows_none(tmp_path):
    assert local_mirrors(tmp_path / "absent").pairs == ()
