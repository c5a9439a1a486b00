"""Downloads that pass from node to node, with real senders on this machine's loopback."""

import contextlib
import fcntl
import hashlib
import os
import random
import shutil
import socket
import threading
import time
import types

import pytest

from provisioner.node import fetch
from provisioner.node.packages import downloads, sharing
from provisioner.node.system import until
from provisioner.planning.fleet import sharing as rules
from provisioner.stages import sharing as stage
from provisioner.stages.lock_owner import new_owner
from tests.unit.pipeline import plan_cases

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
IDENTITY = stage.new_identity()
BIG = random.Random(1).randbytes(2 * sharing.PIECE + 5)
CONTENTS = {"big.deb": BIG, "small.deb": b"small"}
FAILED = {"status": 1}


def files_in(folder):
    return [
        {"path": str(folder / name), "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        for name, data in CONTENTS.items()
    ]


class Site:
    def __init__(self, top, monkeypatch):
        self.top, self.monkeypatch, self.own_downloads = top, monkeypatch, 0
        self.cache = top / "taker"

    def enter(self, name):
        (self.top / name).mkdir(exist_ok=True)
        self.monkeypatch.setattr(sharing, "FOLDER", str(self.top / name / "sharing"))
        return self.top / name

    def sender(self, name="sender", contents=CONTENTS):
        """One whose own download is over, and has brought these."""
        folder = self.enter(name)
        port = sharing.listen(IDENTITY, "127.0.0.1", 0)["port"]
        with sharing.joined({"identity": IDENTITY, "senders": []}):
            sharing.obtain(lambda: files_in(folder), lambda: fetch.DONE)
        for file, data in contents.items():
            (folder / file).write_bytes(data)
        return ["127.0.0.1", port]

    @contextlib.contextmanager
    def downloading(self, name="sender"):
        with open(self.top / name / "sharing/busy") as busy:
            fcntl.flock(busy, fcntl.LOCK_EX)
            yield self.top / name

    def take(self, *senders, identity=IDENTITY, own=lambda: FAILED):
        """Returns what has come from the senders."""

        def download():
            self.own_downloads += 1
            return own()

        (self.enter("taker") / "sharing").mkdir(exist_ok=True)
        (self.cache / "sharing/busy").touch()
        with sharing.joined({"identity": identity, "senders": list(senders)}):
            sharing.obtain(lambda: files_in(self.cache), download)
        return {each.name: each.read_bytes() for each in self.cache.iterdir() if each.is_file()}


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(sharing.background, "_enter_own_scope", lambda: None)
    monkeypatch.setattr(downloads, "METER", downloads.Meter())
    yield Site(tmp_path, monkeypatch)
    for folder in tmp_path.glob("*/sharing"):
        shutil.rmtree(folder)


def is_open(sender):
    with socket.socket() as probe:
        return probe.connect_ex(tuple(sender)) == 0


def test_a_node_that_gets_all_from_its_sender_downloads_nothing(site):
    assert (site.take(site.sender()), site.own_downloads) == (CONTENTS, 0)
    assert downloads.METER.received == len(BIG) + len(b"small")


def test_a_file_is_passed_on_while_it_arrives(site):
    sender = site.sender(contents={"small.deb": b"small", "big.deb": BIG[:1000]})
    begun = site.cache / "big.deb.partial"
    with site.downloading() as folder:

        def finish():
            if until(begun.exists, 20, 0.05):
                (folder / "big.deb").write_bytes(BIG)

        threading.Thread(target=finish).start()
        assert (site.take(sender), site.own_downloads) == (CONTENTS, 0)


@pytest.mark.parametrize("forged", [BIG[:-1] + b"!", BIG[:100], b""])
def test_no_part_of_a_wrong_file_is_kept_and_the_node_downloads_it_itself(site, forged):
    taken = site.take(site.sender(contents={"big.deb": forged}))
    assert (taken, site.own_downloads) == ({}, 1)


def test_the_next_sender_has_what_a_wrong_or_a_dead_one_lacks(site):
    wrong = site.sender("wrong", {"big.deb": BIG[::-1]})
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        taken = site.take(list(closed.getsockname()), wrong, site.sender())
    assert (taken, site.own_downloads) == (CONTENTS, 0)


def test_the_next_sender_carries_on_where_one_has_died_inside_a_piece(site, monkeypatch):
    send = sharing.ssl.SSLSocket.sendall

    def dying(connection, data):
        send(connection, data[:1000])
        if len(data) > 1000:
            os._exit(0)

    with monkeypatch.context() as patch:  # for the process that is forked
        patch.setattr(sharing.ssl.SSLSocket, "sendall", dying)
        first = site.sender("first")
    assert (site.take(first, site.sender()), site.own_downloads) == (CONTENTS, 0)


def test_a_package_that_was_cut_short_is_not_kept_for_a_rollback(tmp_path, monkeypatch):
    folder, kept = tmp_path / "download", []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fetch.snapshots, "DOWNLOADS", str(folder))
    monkeypatch.setattr(fetch.snapshots, "adopt", lambda *_: kept.extend(os.listdir(folder)))

    def run(*_):
        (folder / "small.deb").write_bytes(b"small")
        (folder / "big.deb").write_bytes(BIG[:1000])
        return FAILED

    sandbox = types.SimpleNamespace(files_of=lambda *_: files_in(folder), run=run)
    assert fetch._download_earlier(sandbox, {"big": "1", "small": "1"}) == FAILED
    assert kept == ["small.deb"]


def test_a_sender_gives_nothing_to_another_run(site):
    sender = site.sender()
    assert site.take(sender, identity=stage.new_identity()) == {}
    # Nor to a client that accepts any server, and shows no certificate.
    context = sharing.ssl.SSLContext(sharing.ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, sharing.ssl.CERT_NONE
    plain = socket.create_connection(tuple(sender))
    with plain, contextlib.suppress(OSError), context.wrap_socket(plain) as connection:
        connection.sendall(b"{}\n")
        assert connection.recv(1) == b""
    assert site.take(sender) == CONTENTS


def test_a_sender_at_another_site_is_not_used(site, monkeypatch):
    monkeypatch.setattr(sharing, "FARTHEST", -1)
    assert (site.take(site.sender()), site.own_downloads) == ({}, 1)


@pytest.mark.parametrize(("own_rate", "stays"), [(10**9, False), (0, True)])
def test_a_node_leaves_a_slow_sender_only_if_it_is_faster_itself(
    site, monkeypatch, own_rate, stays
):
    monkeypatch.setattr(sharing, "TRIAL_AFTER", 0.5)
    sender = site.sender(contents={"small.deb": b"small"})

    def own():
        downloads.METER.add(own_rate)
        (site.top / "sender/big.deb").write_bytes(BIG)
        return FAILED

    with site.downloading():
        taken = site.take(sender, own=own)
    assert ("big.deb" in taken, site.own_downloads) == (stays, 1 if stays else 2)


def test_a_trial_that_is_ended_is_no_stall():
    meter = downloads.Meter()
    with meter.only_for(0):
        assert meter.add(1)
    assert (meter.add(1), meter.has_stalled) == (None, False)


def test_the_port_closes_with_the_run_or_when_nobody_uses_it(site, monkeypatch):
    freed = site.sender("freed")
    assert is_open(freed)
    shutil.rmtree(site.top / "freed/sharing")
    assert until(lambda: not is_open(freed), 10, 0.1)
    monkeypatch.setattr(sharing, "LINGER", 1)
    forgotten, began = site.sender("forgotten"), time.monotonic()
    assert until(lambda: not is_open(forgotten), 10, 0.1)  # though strangers keep connecting
    assert time.monotonic() - began > 0.5


def test_a_runfile_comes_from_a_sender_too(site):
    sender, (big, _) = site.sender(), files_in(site.cache)
    (site.enter("taker") / "sharing").mkdir()
    (site.cache / "sharing/busy").touch()
    runfile = big | {"url": "http://mirror.example/", "checksums": [big["sha256"]]}
    site.monkeypatch.setattr(downloads, "fetch", None)
    with sharing.joined({"identity": IDENTITY, "senders": [sender]}):
        assert fetch._download_runfile(runfile, {})["stdout"] == big["sha256"]
    assert (site.cache / "big.deb").read_bytes() == BIG


def test_no_sender_has_more_than_its_share_of_a_large_fleet():
    parents = [rules.senders_of(place)[0] for place in range(1, 5000)]
    assert max(map(parents.count, set(parents))) == rules.TAKERS_A_SENDER
    assert (rules.senders_of(0), rules.senders_of(4999)) == ([], [624, 77, 9, 1, 0])


def test_nodes_share_within_their_network_and_only_with_those_that_came_before(store, monkeypatch):
    addresses = {"a1": "10.1.0.1", "a2": "10.1.7.2", "a3": "10.1.0.3", "far": "10.2.0.1"}
    cases = {name: bare_at(address) for name, address in addresses.items()}
    cases["off"] = bare_at("10.1.0.4", provision_share_downloads=False)
    monkeypatch.setattr(rules, "LEAST_BYTES", 0)
    plan_cases(store, cases, "apply", owner=new_owner(os.getpid(), None))
    told = {each.name for each in store if rules.SHARED in each.findings}
    assert told == {"a1", "a2", "a3"}

    def join(name, port):
        return stage.join(store.load(name), lambda *_: {"port": port}, store).senders

    joined = [join("a3", None), join("far", 1), join("a2", 2), join("a1", 3)]
    assert joined == [(), None, (), (("10.1.7.2", 2),)]


def bare_at(address, **settings):
    line = f"2: eth0    inet {address}/24 scope global eth0\n"
    collected = {"fabric": {"addresses": {"status": 0, "stdout": line}}}
    return {"node": "bare", "settings": settings, "collected": collected}
