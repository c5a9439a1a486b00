"""This machine's real dnf and rpm, on small repositories."""

import base64
import functools
import gzip
import hashlib
import http.server
import os
import shutil
import threading
from types import SimpleNamespace

import pytest

from provisioner.builder import dnf, dnf_solver
from provisioner.builder.context import ExtraPackages
from provisioner.builder.dnf_solver import Repo, expanded, mapped
from provisioner.builder.urls import RepoMap
from provisioner.bundle.writer import Blob
from provisioner.errors import InputError
from provisioner.survey.origins import Source
from provisioner.survey.site import LOCK_LIST
from tests import small_rpms
from tests.small_rpms import build, context, names, publish, question, resolver

KEY_FILE = "/etc/pki/rpm-gpg/KEY"
EPEL_FILE = f"""[epel]
metalink=https://mirrors.example/metalink?repo=epel-$releasever&arch=$basearch
gpgkey=file://{KEY_FILE}-$releasever_major
[epel-testing]
baseurl=https://testing.example/
enabled=0
"""
MODULE = """---
{"document": "modulemd", "version": 2, "data": {"name": "tool", "stream": "old", "version": 1,
 "context": "c", "arch": "noarch", "summary": "s", "description": "d",
 "license": {"module": ["MIT"]}, "artifacts": {"rpms": ["tool-0:1-1.noarch"]},
 "dependencies": [{"requires": {"platform": ["el9"]}}]}}
...
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    top = tmp_path_factory.mktemp("rpms")
    with small_rpms.signers("distribution", "other") as (ours, other):
        base, epel, bare = top / "base", top / "epel", top / "bare"
        small_rpms.distribution(base, "2")
        build(base, "keys", "1", {"os-gpg-keys": ""}, {KEY_FILE: ours.key.text + other.key.text})
        release = {"/etc/yum.repos.d/epel.repo": EPEL_FILE, f"{KEY_FILE}-9": other.key.text}
        build(epel, "epel", "9", {"epel-release": "", "dkms": ""}, release)
        shutil.copy(epel / "epel-release-9-1.noarch.rpm", base)
        for version in "123":
            build(bare, "tool", version, {"tool": ""})
        files = dict.fromkeys(("/usr/src/a.h", "/usr/src/needed.h", "/usr/libexec/helper"), "")
        headers = {"kernel-devel": "", "builder": "Requires: /usr/src/needed.h"}
        for machine in ("x86_64", "aarch64"):
            build(base, "kernel", "5", headers, files, machine)
        for folder, signer in ((base, ours), (epel, other), (bare, None)):
            publish(folder, signer)
        (top / "modules.yaml").write_text(MODULE)
        small_rpms.run("modifyrepo_c", "--mdtype=modules", top / "modules.yaml", bare / "repodata")
        other.sign_index(bare)
        yield SimpleNamespace(base=base, epel=epel, bare=bare, ours=ours, other=other)


def source(folder, *signers, **more):
    keys = tuple(signer.fingerprint for signer in signers)
    return Source(**{"url": folder.as_uri(), "id": folder.name, "keys": keys} | more)


@pytest.fixture
def on_base(world, tmp_path):
    def make(*repo_map, **more):
        shop = context(tmp_path, *repo_map)
        return resolver(shop, [source(world.base, world.ours)], [world.ours.key], **more)

    return make


def closure(resolver, *specs, **besides):
    return resolver.closure(question(*specs), ExtraPackages(**besides), {})


def vendor(world, tmp_path, signer, *specs, **more):
    """A question with a repository that signs only its index."""
    (tmp_path / "key").write_text(signer.key.text)
    fields = f"baseurl={world.bare.as_uri()}\ngpgcheck=0\nrepo_gpgcheck=1\ngpgkey=file://{KEY_FILE}"
    files = {"/etc/yum.repos.d/v.repo": f"[vendor]\n{fields}\n"} | more.pop("files", {})
    return question(*specs, files=files, keys={KEY_FILE: (tmp_path / "key").as_uri()}, **more)


def test_a_closure_describes_what_an_empty_system_needs(on_base):
    packages = closure(on_base(), "compiler", "@development")
    assert names(packages) == {"compiler", "libc-devel", "libc"}
    (compiler,) = (each for each in packages if each.name == "compiler")
    assert (compiler.version, compiler.file) == ("3:2-1", "compiler-2-1.noarch.rpm")
    assert (compiler.source, compiler.supplier) == ("compiler-source", "Example")
    assert (compiler.licence, compiler.origin) == ("MIT", "system")
    assert compiler.sha256 == Blob.of(packages[compiler].source).sha256


def test_what_the_nodes_own_packages_add(on_base):
    tied = ["libc-english", "spy", "macros", "policy-strict", "editor-help", "boot", "unknown"]
    assert names(closure(on_base(), "compiler", tied=tied)) == {
        *("compiler", "libc-devel", "libc"),
        *("libc-english", "spy", "spy-data"),  # need one version of libc
        *("annotator", "compiler-policy", "policy", "policy-strict"),  # on a condition
        "boot",  # conflicts when older
    }


def test_names_must_be_had_and_others_only_if_offered(on_base):
    packages = closure(on_base(), "boot", names=["spy"], if_offered=["editor", "unknown"])
    assert names(packages) == {"boot", "spy", "spy-data", "libc", "editor"}
    with pytest.raises(InputError, match=r"rocky 9.5 on x86_64: Unable to find a match: unknown"):
        closure(on_base(), "boot", names=["unknown"])


def test_a_plan_that_installs_nothing(on_base):
    nothing = question().model_copy(update={"commands": {}})
    assert on_base().dry_run(nothing).simulations == {}
    assert on_base().closure(nothing, ExtraPackages(tied=["spy", "macros"]), {}) == {}


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_a_kernels_package_goes_by_its_whole_name_on_each_machine(on_base, machine):
    whole = f"kernel-devel-5-1.{machine}"
    answer = on_base(machine=machine).dry_run(question("builder", query=(whole, "@development")))
    assert answer.simulations["install"].installs == {"builder": "5-1", whole: "5-1"}
    assert set(answer.available) == {whole, "kernel-devel"}
    assert [(each.version, each.url) for each in answer.available[whole]] == [("5-1", "base")]


@pytest.mark.parametrize(
    ("streams", "more", "version"),
    [
        ((), {}, "3-1"),
        (("tool:old",), {}, "1-1"),
        (("tool:old",), {"options": ["--setopt=vendor.module_hotfixes=1"]}, "3-1"),
        ((), {"files": {LOCK_LIST: "# provision: tool\ntool-2-*.*\n# end\n"}}, "2-1"),
    ],
)
def test_streams_and_locks_bind_the_install_but_not_the_offers(
    world, tmp_path, streams, more, version
):
    asked = vendor(world, tmp_path, world.other, "tool", query=("tool",), **more)
    answer = resolver(context(tmp_path), [], streams=streams).dry_run(asked)
    assert answer.simulations["install"].installs == {"tool": version}
    assert [each.version for each in answer.available["tool"]] == ["1-1", "2-1", "3-1"]
    assert (answer.keys[KEY_FILE], answer.update_failures) == (world.other.key, ())


def test_an_index_stands_for_its_packages_only_under_the_right_key(world, tmp_path):
    origins = {world.bare.as_uri(): "toolkit"}
    asked = vendor(world, tmp_path, world.other, "tool")
    (package,) = resolver(context(tmp_path), []).closure(asked, ExtraPackages(), origins)
    assert package.origin == "toolkit"

    asked = vendor(world, tmp_path, world.ours, "tool")
    wrong = resolver(context(tmp_path), [], [world.other.key])
    complaint = f"vendor: its index has no good signature by {world.ours.fingerprint}"
    assert wrong.dry_run(asked).update_failures == (complaint,)
    with pytest.raises(InputError, match=complaint):
        wrong.closure(asked, ExtraPackages(), origins)


def test_unsigned_packages_of_a_sites_repository_need_a_signed_index(world, tmp_path):
    keys = [world.ours.key, world.other.key]
    assert closure(resolver(context(tmp_path), [source(world.bare, world.other)], keys), "tool")
    with pytest.raises(InputError, match=r"tool-3-1.noarch from the repository bare is not signed"):
        closure(resolver(context(tmp_path), [source(world.bare, world.ours)], keys), "tool")


def test_the_key_of_another_repository_does_not_count(world, tmp_path):
    sources = [source(world.base, world.other), source(world.epel, world.ours)]
    both = resolver(context(tmp_path), sources, [world.ours.key, world.other.key])
    signer, trusted = world.ours.fingerprint[-8:], world.other.fingerprint
    said = f"signed with the key [0-9A-F]*{signer}, and nodes trust {trusted}"
    with pytest.raises(InputError, match=said):
        closure(both, "boot")


def test_a_key_is_taken_from_a_release_package_only_by_its_fingerprint(world, tmp_path):
    assert closure(resolver(context(tmp_path), [source(world.base, world.ours)]), "boot")
    with pytest.raises(InputError, match=f"holds {'A' * 40}.\nFix: Give that key with --key FILE"):
        closure(resolver(context(tmp_path), [source(world.base, keys=("A" * 40,))]), "boot")


def test_a_package_that_was_altered_is_refused_and_a_new_index_is_noticed(world, tmp_path):
    folder = tmp_path / "mirror"
    folder.mkdir()
    package = folder / "os-gpg-keys-1-1.noarch.rpm"
    content = (world.base / package.name).read_bytes()

    def attempt():
        mirror = resolver(context(tmp_path), [source(folder, world.ours)], [world.ours.key])
        return closure(mirror, "os-gpg-keys")

    package.write_bytes(content[:-20] + bytes(20))
    publish(folder)
    with pytest.raises(InputError, match="is damaged, or was altered after it was signed"):
        attempt()
    package.write_bytes(content)
    publish(folder)
    assert attempt()


def test_epel_is_mapped_and_its_release_package_stays_out(world, on_base):
    mapped, asked = on_base(f"epel={world.epel}"), question("dkms", prepare="epel-release")
    answer = mapped.dry_run(asked)
    assert [(each.id, each.enabled) for each in answer.added] == [
        ("epel", True),
        ("epel-testing", False),
    ]
    assert [each.failure for each in answer.simulations.values()] == [None, None]
    assert names(mapped.closure(asked, ExtraPackages(), {})) == {"dkms"}


def test_a_release_package_by_url_says_what_is_trusted(world, tmp_path):
    asked = question("dkms", prepare=(world.epel / "epel-release-9-1.noarch.rpm").as_uri())
    for keys, warnings in (([], 1), ([world.other.key], 0)):
        shop = context(tmp_path, f"epel={world.epel}")
        assert names(resolver(shop, [], keys).closure(asked, ExtraPackages(), {})) == {"dkms"}
        said = f"{world.other.fingerprint} is trusted only because it came from file:"
        assert [said in each for each in shop.reporter.warnings] == [True] * warnings
    unsigned = question("dkms", prepare=(world.bare / "tool-1-1.noarch.rpm").as_uri())
    with pytest.raises(InputError, match="is not signed"):
        resolver(context(tmp_path), []).dry_run(unsigned)


def test_what_cannot_be_had_is_in_the_answer_and_a_dead_repository_warns_once(tmp_path):
    shop, gone = context(tmp_path), tmp_path / "gone"
    sources = [source(gone), source(tmp_path / "crb", enabled=False)]
    asked = question("dkms", prepare="epel-release", keys={KEY_FILE: gone.as_uri()})
    for _ in range(2):
        answer = resolver(shop, sources).dry_run(asked)
        assert [line.partition(":")[0] for line in answer.update_failures] == ["gone"]
    assert answer.simulations["prepare"].failure == "Unable to find a match: epel-release"
    assert "No such file" in answer.key_failures[KEY_FILE]
    assert ["--repo-map gone=URL" in each for each in shop.reporter.warnings] == [True]


class Guarded(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        token = base64.b64encode(b"me:hunter2").decode()
        if "?login" in self.server.paths and self.headers["Authorization"] != f"Basic {token}":
            self.send_error(401)
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(world, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "served").mkdir()
    (tmp_path / "served/base").symlink_to(world.base)
    handler = functools.partial(Guarded, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_login_comes_from_netrc_and_metadata_is_cached(world, tmp_path, server):
    server.paths.append("?login")
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login me password hunter2\n")
    (tmp_path / ".netrc").chmod(0o600)
    sources = [source(world.base, world.ours, url=f"{server.url}/base")]
    for _ in range(2):
        assert closure(resolver(context(tmp_path), sources, [world.ours.key]), "boot")
    assert sum("primary" in path for path in server.paths) == 1
    holders = [p.name for p in tmp_path.rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]
    assert holders == [".netrc"]
    assert [each.name for each in tmp_path.glob(".*")] == [".netrc"]  # all that is in HOME


@pytest.mark.parametrize("kind", ["mirrorlist", "metalink"])
def test_a_list_gives_its_mirrors_also_from_the_cache(world, tmp_path, server, kind):
    index = (world.base / "repodata/repomd.xml").read_bytes()
    mirrors = [f"{server.url}/{name}/" for name in ("stale", "base")]
    urls = "".join(f'<url protocol="http">{each}repodata/repomd.xml</url>' for each in mirrors)
    metalink = (
        f'<metalink><files><file name="repomd.xml"><size>{len(index)}</size><verification>'
        f'<hash type="sha256">{hashlib.sha256(index).hexdigest()}</hash></verification>'
        f"<resources>{urls}</resources></file></files></metalink>"
    )
    (tmp_path / "served" / kind).write_text(metalink if kind == "metalink" else "\n".join(mirrors))
    sources = [source(world.base, world.ours, url=f"{server.url}/{kind}?repo=x", is_list=True)]
    for name in ("boot", "editor"):
        assert closure(resolver(context(tmp_path), sources, [world.ours.key]), name)


def test_the_index_is_small_and_the_same_each_time(on_base, tmp_path):
    packages = closure(on_base(), "builder", "compiler")
    first = dnf.DnfResolver.index(packages, tmp_path / "first")
    for blob in packages.values():
        os.utime(blob.source, (1, 1))
    second = dnf.DnfResolver.index(dict(reversed(packages.items())), tmp_path / "second")
    assert {p: b.sha256 for p, b in first.items()} == {p: b.sha256 for p, b in second.items()}
    text = "".join(
        gzip.decompress(b.source.read_bytes()).decode() for b in list(first.values())[:2]
    )
    assert "/usr/libexec/helper" in text
    assert not ("/usr/src/a.h" in text or "Prose" in text or str(tmp_path) in text)

    flat = resolver(context(tmp_path), [source(tmp_path / "first")])
    installs = flat.dry_run(question("builder", "compiler")).simulations["install"].installs
    assert len(installs) == len(packages) == 5


def test_an_index_refuses_packages_that_are_not_what_they_are_called(on_base, tmp_path):
    ((package, blob),) = closure(on_base(), "boot").items()
    (tmp_path / "text").write_text("text")
    other = {package.model_copy(update={"sha256": "0" * 64}): Blob.of(tmp_path / "text")}
    with pytest.raises(InputError, match=r"both called boot-2-1.noarch.rpm"):
        dnf.DnfResolver.index({package: blob} | other, tmp_path / "index")
    with pytest.raises(InputError, match="createrepo_c cannot index"):
        dnf.DnfResolver.index(other, tmp_path / "index")
    newer = {package.model_copy(update={"version": "3-1"}): blob}
    with pytest.raises(InputError, match="is another package"):
        dnf.DnfResolver.index(newer, tmp_path / "index")


def test_a_machine_without_dnf_is_told_how_to_get_it(monkeypatch):
    monkeypatch.setattr(dnf_solver, "PYTHONS", ("/nonexistent", "false"))
    monkeypatch.setattr(dnf_solver, "dnf_python", dnf_solver.dnf_python.__wrapped__)
    with pytest.raises(InputError, match="dnf install python3-dnf"):
        dnf.DnfResolver.check_tools()


@pytest.mark.parametrize(("version", "expected"), [("10.0", "epel-z-10 0"), ("10", "epel-10 none")])
def test_variables(version, expected):
    text = "epel${releasever_minor:+-z}-$releasever ${releasever_minor:-none} ${basearch} $infra"
    target = SimpleNamespace(version=version, machine="aarch64")
    assert expanded(text, target) == f"{expected} aarch64 $infra"


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        ("other=http://b.example", ("https://a.example/metalink?repo=9", True)),
        ("a.example=http://b.example", ("http://b.example/metalink?repo=9", True)),
        ("a.example/metalink=http://b.example/epel", ("http://b.example/epel", False)),
        ("epel=http://b.example/epel", ("http://b.example/epel", False)),
        ("epel=none", None),
    ],
)
def test_a_list_that_is_mapped_to_a_mirror_is_a_list_no_more(pair, expected):
    repo = mapped(Repo("epel", "https://a.example/metalink?repo=9", True), RepoMap.parse([pair]))
    assert (repo and (repo.url, repo.is_list)) == expected
