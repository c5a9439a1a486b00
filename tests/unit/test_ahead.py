"""A rollout's downloads and builds, which come before its first batch."""

import os
import subprocess

import pytest

from provisioner.node import ahead as on_node
from provisioner.node import built_ahead
from provisioner.outcome import State, error
from provisioner.stages import admission, ahead
from provisioner.stages.lock_owner import new_owner
from provisioner.stages.outcomes import end
from tests.unit import nodes
from tests.unit.pipeline import plan_cases

PROMISE = "build the new module at low priority"
SERVING = {"module": {"holders": [[4242, "python3"]]}}
DONE = {"answer": {"has_packages": True}}


def upgrade(collected=SERVING, apt=None, **settings):
    given = {f"provision_{name}": value for name, value in settings.items()}
    given |= {"provision_upgrade": True, "provision_approve": True}
    return {"node": "converged", "settings": given, "collected": collected, "apt": apt or {}}


def planned(store, **cases):
    plan_cases(store, cases or {"n01": upgrade()}, "apply", owner=new_owner(os.getpid(), None))
    return store.load("n01")


class Calls(list):
    """The node's functions that were called. Each `follow` gets the next answer."""

    def __init__(self, *answers):
        self.answers = iter(answers)

    def __call__(self, function, arguments, _):
        self.append(function.__name__)
        self.arguments = arguments
        return next(self.answers) if function is on_node.follow else {}


def promises(record):
    return any(PROMISE in change.summary for change in record.plan.changes)


def test_the_plan_tells_of_the_build_and_the_node_is_given_its_packages(store):
    record, calls = planned(store), Calls({"building": True}, DONE)
    assert promises(record)
    record = ahead.prepare(record, calls, store, stopping=False)
    assert ahead.waiting(record) == {"provision_waiting": "Building the new module at low priority"}
    assert list(calls.arguments["module"]["versions"]) == ["nvidia-kernel-open-dkms"]
    record = ahead.prepare(record, calls, store, stopping=False)
    assert ahead.waiting(record) == {"provision_waiting": ""}
    ahead.prepare(record.after_locking(), calls, store, stopping=False)
    assert calls == ["follow", "follow", "offer"]


def test_no_build_comes_early_that_would_make_a_signing_key(store):
    signing = {"dkms_settings": [], "certificates": {}, "operators_keys": [], "efi": {}}
    signing |= {"keyring": [], "absent_keys": ["/var/lib/dkms/mok.key"]}
    record = planned(store, n01=upgrade({"module": SERVING["module"] | {"signing": signing}}))
    assert not promises(record)
    assert not ahead.is_due(record.after_locking(), store)


def test_the_setting_turns_both_off(store):
    record = planned(store, n01=upgrade(prepare_ahead=False))
    assert not (promises(record) or ahead.is_due(record, store))


def test_a_node_whose_early_download_failed_builds_in_its_batch(store):
    calls = Calls({"answer": {"has_packages": False}}, DONE)
    record = ahead.prepare(planned(store), calls, store, stopping=False)
    ahead.prepare(record.after_locking(), calls, store, stopping=False)
    assert calls == ["follow", "follow", "offer"]


def test_a_node_that_gets_a_fork_after_the_deadline_keeps_no_batch_waiting(store):
    record, calls = planned(store), Calls()
    store.beside("ahead").touch()
    os.utime(store.beside("ahead"), (0, 0))
    assert not ahead.prepare(record, calls, store, stopping=False).ahead.words
    assert calls == []


def test_ctrl_c_ends_the_build(store):
    calls = Calls({"building": True})
    record = ahead.prepare(planned(store), calls, store, stopping=False)
    assert not ahead.prepare(record, calls, store, stopping=True).ahead.words
    assert calls == ["follow", "stop"]


def test_nothing_is_prepared_for_a_rollout_that_cannot_begin(store):
    record = planned(store, n01=upgrade(), tried={"node": "converged"})
    store.save(end(store.load("tried"), State.BLOCKED, error("rolled-back-before", "", "")))
    assert not ahead.is_due(record, store)


def test_what_was_downloaded_ahead_needs_no_room_again(store):
    def with_free(megabytes):
        disk = {"device": 1, "free": megabytes * 10**6}
        return SERVING | {
            "site": {"disks": dict.fromkeys(("/usr", "/var/cache", "/var/lib"), disk)}
        }

    sizes = {"sizes": "Need to get 5000 MB of archives.\n"}
    record = planned(store, n01=upgrade(with_free(8000), sizes))
    survey = nodes.survey("converged", with_free(3000))
    assert admission.replan(record, lambda *_: survey).state is State.BLOCKED
    record = ahead.prepare(record, Calls(DONE), store, stopping=False)
    assert not admission.replan(record, lambda *_: survey).final


def test_a_node_that_another_run_has_locked_is_left_alone(monkeypatch):
    monkeypatch.setattr(on_node.journal, "load", lambda _: {"run": "theirs"})
    monkeypatch.setattr(on_node.background, "follow", lambda *_: pytest.fail("it began"))
    answer = on_node.follow("ours", 1, None, None, {}, None, None, {})
    assert answer == {"answer": {"has_packages": False}}


@pytest.mark.parametrize("compressor", [None, "xz", "gzip"])
def test_a_built_module_loses_its_compression_and_signature(tmp_path, compressor):
    module = tmp_path / "nvidia.ko"
    module.write_bytes(b"ELF" + b"s" * 300 + bytes(8) + (300).to_bytes(4) + on_node.SIGNED)
    if compressor:
        subprocess.run([compressor, module], check=True)
    on_node._make_plain(str(next(tmp_path.iterdir())))
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"ELF"]


def test_only_our_override_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(built_ahead, "DKMS_CONFIG", str(tmp_path))
    monkeypatch.setattr(built_ahead, "FOLDER", str(tmp_path / "modules"))
    for kernel in ("6.1", "6.2"):
        (tmp_path / "modules" / kernel).mkdir(parents=True)
        (tmp_path / "modules" / kernel / "source").write_text("nvidia-595.91.07")
    (tmp_path / "nvidia-595.91.07-6.2.conf").write_text("STRIP=no\n")
    built_ahead.offer()
    assert "provision_copy" in (tmp_path / "nvidia-595.91.07-6.1.conf").read_text()
    built_ahead.forget()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["STRIP=no\n"]
