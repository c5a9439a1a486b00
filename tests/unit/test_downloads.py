import contextlib
import errno
import hashlib
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from provisioner.builder.downloads import DownloadFailed, Downloads, Wanted
from provisioner.bundle.progress import Reporter
from tests.loopback import dead_url, serving

CONTENT = random.Random(0).randbytes(200_000)
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Meter(Reporter):
    total = done = 0

    @contextlib.contextmanager
    def transfer(self, title, total):
        self.total, steps = total, []
        yield steps.append
        self.done = sum(steps)


@pytest.fixture
def web(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with serving(tmp_path / "web") as site:
        (site.folder / "file").write_bytes(CONTENT)
        yield site


@pytest.fixture
def downloads(tmp_path):
    return Downloads(tmp_path / "cache", Meter(), pauses=(0, 0))


def wanted(web, name="file"):
    return Wanted((f"{web.url}/{name}",), (SHA256,), size=len(CONTENT))


def starts(web):
    return [start for _, start in web.asked]


def kept(downloads):
    return {path.suffix or "whole": path.stat().st_size for path in downloads.folder.iterdir()}


def test_a_file_is_fetched_once(web, downloads):
    blobs = [*downloads.fetch_all("Files", [wanted(web)] * 4), downloads.fetch(wanted(web))]
    assert {(b.source.read_bytes(), b.sha256, b.size) for b in blobs} == {(CONTENT, SHA256, 200000)}
    assert len(web.asked) == 1
    assert downloads.reporter.done == downloads.reporter.total == 800_000
    assert kept(downloads) == {"whole": len(CONTENT)}


def test_two_builds_share_a_download(web, downloads):
    builds = [downloads, Downloads(downloads.folder, Reporter())]
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda build: build.fetch(wanted(web)), builds)
    assert first == second
    assert len(web.asked) == 1


def test_many_builds_may_ask_for_a_cached_file_at_once(web, downloads):
    """Each makes and removes the same lock file, which the others are looking at."""
    with ThreadPoolExecutor(16) as pool:
        blobs = set(pool.map(downloads.fetch, [wanted(web)] * 2000))
    assert [blob.sha256 for blob in blobs] == [SHA256]
    assert len(web.asked) == 1


def test_a_damaged_cache_is_not_believed(web, downloads):
    downloads.fetch(wanted(web)).source.write_bytes(b"damaged")
    assert downloads.fetch(wanted(web)).source.read_bytes() == CONTENT


def test_a_line_that_keeps_breaking_but_delivers_is_not_given_up(web, downloads):
    web.cuts = [30_000] * 6
    (blob,) = downloads.fetch_all("Files", [wanted(web)])
    assert blob.source.read_bytes() == CONTENT
    assert starts(web) == list(range(0, 200_000, 30_000))
    assert downloads.reporter.done == len(CONTENT)


def test_a_server_without_ranges_sends_it_all_again(web, downloads):
    web.cuts, web.ranges = [150_000], False
    (blob,) = downloads.fetch_all("Files", [wanted(web)])
    assert blob.source.read_bytes() == CONTENT
    assert downloads.reporter.done == len(CONTENT)


def test_a_line_that_gets_no_further_is_given_up(web, downloads):
    web.cuts, web.ranges = [1000, 2000] * 20, False
    with pytest.raises(DownloadFailed, match="closed early"):
        downloads.fetch(wanted(web))
    assert len(web.asked) == 4


def test_a_wrong_file_on_a_bad_line_is_given_up(web, downloads):
    (web.folder / "file").write_bytes(CONTENT[::-1])
    web.cuts = [150_000] * 40
    with pytest.raises(DownloadFailed):
        downloads.fetch(wanted(web))
    assert len(web.asked) <= 4


def test_the_next_build_resumes(web, downloads):
    web.cuts = [70_000, 0, 0]
    with pytest.raises(DownloadFailed, match="What has arrived is kept"):
        downloads.fetch(wanted(web))
    assert kept(downloads) == {".part": 70_000}
    web.asked.clear()
    assert Downloads(downloads.folder, Reporter()).fetch(wanted(web)).sha256 == SHA256
    assert starts(web) == [70_000]


@pytest.mark.parametrize(
    ("left", "expected"),
    [(CONTENT, []), (b"junk", [4, 0]), (CONTENT + b"!", [200_001, 0])],
    ids=["whole", "junk", "too long"],
)
def test_what_a_killed_build_left_is_checked(web, downloads, left, expected):
    web.cuts = [1, 0, 0]
    with pytest.raises(DownloadFailed):
        downloads.fetch(wanted(web))
    next(downloads.folder.iterdir()).write_bytes(left)
    web.asked.clear()
    assert downloads.fetch(wanted(web)).source.read_bytes() == CONTENT
    assert starts(web) == expected


def test_a_busy_server_is_asked_again(web, downloads):
    web.errors = [503, 500]
    assert downloads.fetch(wanted(web)).sha256 == SHA256


@pytest.mark.parametrize(("status", "times"), [(502, 3), (404, 1), (403, 1)])
def test_a_refusal_is_named(web, downloads, status, times):
    web.errors = [status] * 9
    with pytest.raises(DownloadFailed, match=rf"(?s){web.url}/file .*{status}.*--repo-map"):
        downloads.fetch_all("Files", [wanted(web)])
    assert (len(web.asked), kept(downloads)) == (times, {})
    web.errors = []
    assert downloads.fetch(wanted(web)).sha256 == SHA256


def test_a_wrong_file_is_refused_and_not_kept(web, downloads):
    (web.folder / "file").write_bytes(CONTENT[::-1])
    with pytest.raises(DownloadFailed, match=f"its sha256 is [0-9a-f]+, not {SHA256}"):
        downloads.fetch(wanted(web))
    assert kept(downloads) == {}


def test_no_more_is_read_than_a_file_can_be(web, downloads):
    (web.folder / "file").write_bytes(CONTENT * 10)
    steps = []
    downloads.reporter.transfer = lambda *_: contextlib.nullcontext(steps.append)
    with pytest.raises(DownloadFailed):
        downloads.fetch_all("Files", [wanted(web)])
    assert max(itertools.accumulate(steps)) < 2 * len(CONTENT)


def test_the_next_mirror_is_tried(web, downloads):
    (web.folder / "other").write_bytes(b"other")
    with dead_url() as dead:
        urls = (f"{dead}/file", f"{web.url}/absent", f"{web.url}/other", f"{web.url}/file")
        assert downloads.fetch(Wanted(urls, (SHA256,))).source.read_bytes() == CONTENT


def test_another_algorithm_still_gives_a_sha256(web, downloads):
    file = Wanted((f"{web.url}/file",), (hashlib.sha512(CONTENT).hexdigest(),), "sha512")
    assert [downloads.fetch(file).sha256 for _ in range(2)] == [SHA256] * 2


def test_a_file_without_a_checksum_is_never_resumed_or_reused(web, downloads):
    web.cuts, file = [1000], Wanted((f"{web.url}/file",))
    assert downloads.fetch(file).sha256 == SHA256
    (web.folder / "file").write_bytes(b"")
    assert downloads.fetch(file).source.read_bytes() == b""
    assert starts(web) == [0, 0, 0]


def test_a_local_file(web, downloads):
    assert downloads.fetch(Wanted(((web.folder / "file").as_uri(),))).sha256 == SHA256
    with pytest.raises(DownloadFailed, match="No such file"):
        downloads.fetch(Wanted(((web.folder / "absent").as_uri(),)))


def test_a_login_comes_from_netrc(web, downloads, tmp_path):
    web.login = "me:s3cret"
    with pytest.raises(DownloadFailed, match=r"~/\.netrc"):
        downloads.fetch(wanted(web))
    (tmp_path / ".netrc").touch(0o600)
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login me password s3cret\n")
    assert downloads.fetch(wanted(web)).sha256 == SHA256


def test_a_login_in_the_url_is_used_and_never_shown(web, downloads):
    web.login, url = "me:s3cret/", web.url.replace("://", "://me:s3cret%2F@")
    assert downloads.fetch(Wanted((f"{url}/file",))).sha256 == SHA256
    with pytest.raises(DownloadFailed, match="404") as failure:
        downloads.fetch(Wanted((f"{url}/absent",)))
    assert "s3cret" not in str(failure.value)


def test_a_full_disk_is_named(web, downloads):
    def full(count):
        if count:
            raise OSError(errno.ENOSPC, "No space left on device")

    downloads.reporter.transfer = lambda *_: contextlib.nullcontext(full)
    with pytest.raises(DownloadFailed, match=r"(?s)No space left.*--cache"):
        downloads.fetch_all("Files", [wanted(web)])
    assert len(web.asked) == 1
