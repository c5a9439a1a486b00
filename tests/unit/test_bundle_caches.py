"""The bounds on the builder's cache, and on the downloads that a node is left with."""

import os
import time

import pytest

from provisioner.builder.downloads import Downloads, Wanted, bounded
from provisioner.bundle.progress import Reporter
from provisioner.cli import bundle_build
from provisioner.cli.bundle import bundle as group
from provisioner.errors import InputError, Problem
from provisioner.node import fetch
from provisioner.node.packages import bundled, downloads, lists
from tests.unit.bundles import sha

DAY = 86400
A, B, C = (f"downloads/sha256-{sha(each)}" for each in (b"a" * 1000, b"b", b"c"))
EVERY_KIND = (
    A,
    f"downloads/{sha(b'a')}.part",
    f"apt/{sha(b'a')[:32]}/mirror.example_InRelease",
    "dnf/el9-x86_64/baseos-0123456789abcdef/repodata/repomd.xml",
    "dnf/el9-x86_64/baseos.solv",
    f"images/blobs/sha256/{sha(b'a')}",
    f"wheels/{sha(b'a')}/a-1-py3-none-any.whl",
    "pip/http-v2/a/b/answer",
)


def lay_out(top, days_by_path):
    for name, days in days_by_path.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(b"a" * 1000)
        for path in (top / name, *(each for each in (top / name).parents if top in each.parents)):
            os.utime(path, (time.time() - days * DAY,) * 2)


def left(top):
    files = (path for path in top.rglob("*") if path.is_file() and path.name != "builds.lock")
    return {str(path.relative_to(top)) for path in files}


def test_create_prunes_though_it_fails_and_leaves_the_operators_files(tmp_path, monkeypatch):
    def gather(*_):
        raise InputError(Problem("The mirror is down.", "Wait."))

    monkeypatch.setattr(bundle_build, "gather", gather)
    cache, own = tmp_path / "cache", {"downloads/thesis.pdf", "images/cat.png", "wheels/mine.whl"}
    lay_out(cache, dict.fromkeys((*EVERY_KIND, *own), 31) | {B: 29})
    create = ["create", f"-o{tmp_path}/b", f"--cache={cache}", "--target=os=debian13,gpu=H100"]
    for limit, kept in (([], {B}), (["--cache-limit=999"], set())):
        with pytest.raises(InputError, match="The mirror is down"):
            group.main([*create, *limit], standalone_mode=False)
        assert left(cache) == own | kept


@pytest.mark.parametrize(("limit", "kept"), [(3000, {A, B, C}), (2000, {A, C}), (0, {A})])
def test_what_was_used_longest_ago_goes_and_what_this_build_used_stays(tmp_path, limit, kept):
    lay_out(tmp_path, {A: 40, B: 2, C: 1})
    with bounded(tmp_path, limit):
        wanted = Wanted(("file:///absent",), (sha(b"a" * 1000),))
        Downloads(tmp_path / "downloads", Reporter()).fetch(wanted)
    assert left(tmp_path) == kept


def test_nothing_goes_while_another_build_runs(tmp_path):
    lay_out(tmp_path, {A: 40})
    with bounded(tmp_path, 0):
        with bounded(tmp_path, 0):
            pass
        assert left(tmp_path) == {A}
    assert left(tmp_path) == set()


def test_a_node_has_one_runfile_however_many_installs_failed(tmp_path):
    lay_out(tmp_path, {"cache/NVIDIA-570.1.run": 1, "mirror/new.run": 1})
    wanted = {
        "url": (tmp_path / "mirror/new.run").as_uri(),
        "path": f"{tmp_path}/cache/NVIDIA-580.1.run",
        "checksums": [sha(b"a" * 1000)],
    }
    fetch.prepare(0, wanted, [], [], {"direct": [""]})
    assert left(tmp_path / "cache") == {"NVIDIA-580.1.run"}


def test_a_node_drops_what_no_run_has_come_back_for(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "RUNFILES", f"{tmp_path}/runfiles")
    monkeypatch.setattr(bundled, "STAGING", f"{tmp_path}/staging")
    monkeypatch.setattr(lists, "PREFIX", f"{tmp_path}/lists-")
    lay_out(tmp_path, {"runfiles/NVIDIA-580.1.run": 8, "staging/packages/a.deb.partial": 6})
    os.link(tmp_path / "runfiles/NVIDIA-580.1.run", tmp_path / "for-rollback")
    before = left(tmp_path)
    lists.tidy(None, alone=False)
    assert left(tmp_path) == before
    lists.tidy(None, alone=True)
    assert left(tmp_path) == {"for-rollback", "staging/packages/a.deb.partial"}
    lay_out(tmp_path, {"staging/packages/a.deb.partial": 8})
    lists.tidy(None, alone=True)
    assert left(tmp_path) == {"for-rollback"}
