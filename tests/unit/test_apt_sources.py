"""Which sources the builder's apt believes, and how it reaches them."""

import os
import shutil
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from provisioner.builder.context import ExtraPackages
from provisioner.builder.trust import key_path
from provisioner.planning.model import Repository
from provisioner.planning.packages.apt import Apt
from provisioner.steps import File
from provisioner.survey.openpgp import packets_in, parse_keyring
from tests.lab import debs
from tests.loopback import dead_url, serving
from tests.small_debs import deb, gpg, publish, question, resolver, sign, source
from tests.small_rpms import context, signers

NOBODY = 65534
TOOL = question("tool", query=("tool",))


@pytest.fixture(scope="module")
def keys():
    with signers("distribution", "stranger") as both:
        yield both


@pytest.fixture
def web(tmp_path, keys, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with serving(tmp_path / "web") as site:
        publish(site.folder, keys[0], [deb("tool")])
        yield site


def own(build, url, keys):
    return resolver(build, [source(url, keys[0])], [each.key for each in keys])


def had(apt):
    return [package.name for package in apt.closure(TOOL, ExtraPackages(), {})]


def keyring_package(*keyrings):
    """Packed with zstd, as Ubuntu's is: one block, stored raw."""
    files = {"usr/share/keyrings/archive.gpg": b"".join(packets_in(k.text) for k in keyrings)}
    tar = debs.tar(files, {})
    frame = b"\x28\xb5\x2f\xfd\x00\x58" + (len(tar) << 3 | 1).to_bytes(3, "little") + tar
    members = {"debian-binary": b"2.0\n", "data.tar.zst": frame}
    return deb("ubuntu-keyring", architecture="all", content=debs._ar(members))


def test_a_vendors_repository_comes_with_the_question(tmp_path, web, keys):
    url = f"{web.url}/vendor"
    vendor = Repository(name="driver", title="", url=url, key_url=f"{url}/key", fingerprints=())
    publish(web.folder / "vendor", keys[1], [deb("driver", "580.1-1", Depends="tool")], "/")
    (web.folder / "vendor/key").write_bytes(packets_in(keys[1].key.text))
    path = Apt(None).keyring_path(vendor)
    urls = {path: vendor.key_url, "/absent.asc": f"{url}/absent", "/junk.asc": f"{url}/Release"}
    asked = question(
        "driver", files=[Apt(None).entry_file(vendor)], keys=urls, query=("driver", "absent")
    )
    apt = resolver(context(tmp_path), [source(web.url, keys[0])], [keys[0].key])
    apt.dry_run(TOOL)
    web.asked.clear()

    answer = apt.dry_run(asked)
    assert answer.keys == {path: keys[1].key}
    assert "404" in answer.key_failures["/absent.asc"]
    assert "no OpenPGP" in answer.key_failures["/junk.asc"]
    assert [(each.version, each.url) for each in answer.available["driver"]] == [("580.1-1", url)]
    assert answer.simulations["install"].installs == {"driver": "580.1-1", "tool": "1"}
    assert answer.simulations["install"].download_bytes > 0
    assert all(target.startswith("/vendor/") for target, _ in web.asked)

    web.asked.clear()
    assert apt.dry_run(asked) == answer
    assert web.asked == []
    origins = {p.name: p.origin for p in apt.closure(asked, ExtraPackages(), {f"{url}/": "driver"})}
    assert origins == {"driver": "driver", "tool": "system"}
    assert "Unable to locate" in apt.dry_run(question("driver")).simulations["install"].failure


def test_a_further_component_is_trusted_as_its_source_is(tmp_path, web, keys):
    publish(web.folder, keys[0], [deb("tool")], components=("main", "contrib"))
    signed_by = key_path(source(web.url, keys[0]))
    text = f"Types: deb\nURIs: {web.url}\nSuites: trixie\nComponents: contrib\n"
    path = "/etc/apt/sources.list.d/provision-components.sources"
    file = File(path=path, content=f"{text}Signed-By: {signed_by}\n")
    answer = own(context(tmp_path), web.url, keys).dry_run(question("tool", files=[file]))
    assert answer.simulations["install"].installs == {"tool": "1"}


def test_another_sources_key_does_not_do(tmp_path, web, keys):
    publish(web.folder / "other", keys[0], [deb("tool", "2")])
    sources = [source(web.url, keys[0]), source(f"{web.url}/other", keys[1])]
    build = context(tmp_path)
    answer = resolver(build, sources, [each.key for each in keys]).dry_run(TOOL)
    assert [offer.version for offer in answer.available["tool"]] == ["1"]
    (failure,), (warning,) = answer.update_failures, build.reporter.warnings
    assert f"{web.url}/other" in failure
    assert keys[0].fingerprint[-16:] in warning
    assert "`--key FILE`" in warning


def test_lists_are_kept_but_never_stand_in_for_a_signature(tmp_path, web, keys):
    assert own(context(tmp_path), web.url, keys).dry_run(TOOL).available
    web.asked.clear()
    assert own(context(tmp_path), web.url, keys).dry_run(TOOL).available
    assert web.asked == [("/dists/trixie/InRelease", 0)]
    publish(web.folder, keys[1], [deb("tool")])
    answer = own(context(tmp_path), web.url, keys).dry_run(TOOL)
    assert (answer.available, len(answer.update_failures)) == ({}, 1)


def test_sha1_may_certify_a_key_as_in_nvidias_but_not_sign_an_index(tmp_path, web, keys):
    old = SimpleNamespace(home=keys[0].home, user="old@vendor.example")
    gpg(old, "--cert-digest-algo=SHA1", "--passphrase=", "--quick-gen-key", old.user, "rsa2048")
    old.key = parse_keyring(gpg(old, "--armor", "--export", old.user))
    (old.fingerprint,) = old.key.fingerprints
    for digest, used in (("SHA256", True), ("SHA1", False)):
        sign(web.folder / "dists/trixie", old, f"--digest-algo={digest}")
        assert bool(own(context(tmp_path), web.url, [old]).dry_run(TOOL).available) == used


def test_an_unsigned_source_is_not_used(tmp_path, web, keys):
    (web.folder / "dists/trixie/InRelease").unlink()
    build = context(tmp_path)
    assert own(build, web.url, keys).dry_run(TOOL).available == {}
    assert "is not signed" in build.reporter.warnings[0]


def test_a_local_index_that_was_altered_is_not_used(tmp_path, web, keys):
    assert own(context(tmp_path), web.folder.as_uri(), keys).dry_run(TOOL).available
    index = web.folder / "dists/trixie/main/binary-amd64/Packages"
    index.write_text(index.read_text().replace("Version: 1", "Version: 2"))
    assert own(context(tmp_path), web.folder.as_uri(), keys).dry_run(TOOL).available == {}


def test_the_keyring_package_gives_only_the_keys_that_are_named(tmp_path, web, keys):
    publish(web.folder, keys[0], [deb("tool"), keyring_package(*(each.key for each in keys))])
    publish(web.folder / "security", keys[0], [deb("tool", "2")])
    publish(web.folder / "forged", keys[1], [deb("tool", "3")])
    build = context(tmp_path)
    sources = [source(f"{web.url}/{path}", keys[0]) for path in ("security", "", "forged")]
    answer = resolver(build, sources).dry_run(TOOL)
    assert [offer.version for offer in answer.available["tool"]] == ["2", "1"]
    assert [each.split()[0] for each in build.reporter.warnings] == [f"{web.url}/forged"]


def test_a_key_that_is_nowhere_is_named(tmp_path, web, keys):
    publish(web.folder, keys[0], [deb("tool"), deb("ubuntu-keyring", content=b"no archive")])
    build = context(tmp_path)
    assert resolver(build, [source(web.url, keys[0])]).dry_run(TOOL).available == {}
    assert f"lacks {keys[0].fingerprint}. `--key FILE` gives it" in build.reporter.warnings[0]


def test_a_dead_mirror_is_one_warning_in_a_build(tmp_path, web, keys):
    build = context(tmp_path)
    with dead_url() as dead:
        sources = [source(dead, keys[0], suite=suite) for suite in ("trixie", "trixie-updates")]
        sources += [source("mirror+file:/etc/apt/mirrors"), source(web.url, keys[0])]
        for _ in range(2):
            answer = resolver(build, sources, [keys[0].key]).dry_run(TOOL)
    assert answer.simulations["install"].installs == {"tool": "1"}
    assert [dead in line for line in answer.update_failures] == [True, True, False]
    assert [f"--repo-map {dead}=URL" in each for each in build.reporter.warnings] == [True, False]


def test_two_builds_share_the_cache_at_once(tmp_path, web, keys):
    resolvers = [own(context(tmp_path), web.url, keys) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(had, resolvers)) == [["tool"]] * 2


def test_a_login_comes_from_netrc_and_is_not_kept(tmp_path, web, keys):
    web.login = "me:s3cret @/%41"
    (tmp_path / ".netrc").touch(0o600)
    (tmp_path / ".netrc").write_text('machine 127.0.0.1 login me password "s3cret @/%41"\n')
    build = context(tmp_path)
    apt = resolver(build, [source(web.url + p, keys[0]) for p in ("", "/absent")], [keys[0].key])
    assert had(apt) == ["tool"]
    kept = [
        str(path).encode() + path.read_bytes() for path in build.cache.rglob("*") if path.is_file()
    ]
    assert "s3cret" not in repr((apt.dry_run(TOOL), build.reporter.warnings, kept))


def test_of_this_machines_apt_only_the_proxy_counts(tmp_path, web, keys, monkeypatch):
    """The machine has no dpkg either."""
    (tmp_path / "pins").write_text("Package: *\nPin: version *\nPin-Priority: -1\n")
    (tmp_path / "dpkg").write_text(
        f"#!/bin/sh\n[ $APT_CONFIG = {tmp_path}/apt.conf ] || touch $0.ran\n"
    )
    (tmp_path / "dpkg").chmod(0o755)
    (tmp_path / "apt.conf").write_text(
        f'Acquire::http::Proxy "{web.url}"; Dir::Etc::Preferences "{tmp_path}/pins";\n'
        f'APT::Update::Pre-Invoke {{"touch {tmp_path}/hook.ran"}}; APT::Architectures {{"i386"}};\n'
        f'Dir::Bin::dpkg "{tmp_path}/dpkg";\n'
    )
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with dead_url() as dead:
        assert had(own(context(tmp_path), dead, keys)) == ["tool"]
    assert all(target.startswith(dead) for target, _ in web.asked)
    assert list(tmp_path.glob("*.ran")) == []


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_needs_no_root(tmp_path, web, keys):
    assert had(own(context(tmp_path), web.url, keys)) == ["tool"]  # loads what Python will need
    folder = Path(tempfile.mkdtemp(prefix="with a space"))
    folder.chmod(0o777)
    if (child := os.fork()) == 0:
        try:
            if os.getuid() == 0:
                os.setgroups([])
                os.setgid(NOBODY)
                os.setuid(NOBODY)
            os.chdir(folder)
            os._exit(had(own(context(folder), web.url, keys)) != ["tool"])
        finally:
            traceback.print_exc()
            os._exit(2)
    status = os.waitpid(child, 0)[1]
    shutil.rmtree(folder)
    assert status == 0
