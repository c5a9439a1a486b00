"""No member of etcd goes down while another is, and no rollout loses a second node."""

import socket

import pytest

from provisioner.node import quorum
from provisioner.outcome import State, error
from provisioner.stages import plan as stages
from provisioner.stages import rollout
from provisioner.stages.drain import drain
from provisioner.stages.outcomes import end
from provisioner.stages.state import Record
from tests.unit.pipeline import module_of, plan_cases
from tests.unit.test_rollout import refused
from tests.unit.test_rollout_order import SKIPPED, UPGRADE, idle
from tests.unit.test_work import REBOOTS, RELOADS, Node, clock  # noqa: F401

DOWN, UNKNOWN = {"down": {"head2": "timed out"}}, {"unknown": "etcd: refused"}
MEMBER = {"control_plane": ["etcd"], "processes": ["etcd"]}


def member(store, behind, *answers, **settings):
    """It gives the answers in turn, and then the last for ever."""
    node, answers = Node(store, behind | MEMBER, {}, approve=True, **settings), list(answers)

    def call(function, *arguments):
        if module_of(function) != "quorum":
            return node.call(function, *arguments)
        return answers.pop(0) if answers[1:] else answers[0]

    node.reach = type(node.reach)(call, store, dict, bool)
    return node


@pytest.mark.parametrize(("answer", "said"), [(DOWN, "head2 (timed out)"), (UNKNOWN, "refused")])
def test_the_plan_blocks_a_reboot_and_not_a_reload(store, answer, said):
    node = member(store, REBOOTS, answer)
    outcome = drain.preview(node.record, node.reach).outcome
    assert (outcome.state, outcome.findings[0].code) == (State.BLOCKED, "control-plane-waits")
    assert said in outcome.findings[0].message
    node = member(store, RELOADS, answer, reboot=False)
    assert not drain.preview(node.record, node.reach).final


@pytest.mark.usefixtures("clock")
@pytest.mark.parametrize(
    ("moment", "state"), [("start", State.PENDING), ("reboot", State.REBOOT_NEEDED)]
)
def test_they_are_asked_again_before_each_step_whatever_force_says(store, moment, state):
    node = member(store, REBOOTS, DOWN, force=True)
    assert node.guard(moment) == state
    assert "head2" in node.said("control-plane-waits")
    assert member(store, REBOOTS, DOWN, DOWN, {}).guard(moment) == "goes on"


def test_the_config_file_of_k3s_and_rke2():
    text = (
        "client-transport-security:\n  cert-file: /client.crt\n"
        "listen-peer-urls: https://127.0.0.1:2380,https://192.0.2.1:2380\nlog-outputs:\n- stderr\n"
        "peer-transport-security:\n  cert-file: '/peer.crt'\nname: head1-34eb565b\n"
    )
    assert quorum._from_file(text) == {
        "cert-file": "/client.crt",
        "listen-peer-urls": "https://127.0.0.1:2380,https://192.0.2.1:2380",
        "peer-cert-file": "/peer.crt",
        "name": "head1-34eb565b",
    }


def test_only_the_other_voters_of_dqlite_count(tmp_path, monkeypatch):
    monkeypatch.setattr(quorum, "MICROK8S", str(tmp_path))
    with (
        socket.socket() as own,
        socket.socket() as up,
        socket.socket() as down,
        socket.socket() as spare,
    ):
        roles = {own: 0, up: 0, down: 0, spare: 2}
        for each in roles:
            each.bind(("127.0.0.1", 0))
        up.listen()
        at = {each: f"127.0.0.1:{each.getsockname()[1]}" for each in roles}
        entries = (f"- Address: {at[each]}\n  ID: 7\n  Role: {roles[each]}\n" for each in roles)
        (tmp_path / "cluster.yaml").write_text("".join(entries))
        (tmp_path / "info.yaml").write_text(f"Address: {at[own]}\nID: 7\nRole: 2\n")
        assert list(dict(quorum._dqlite())) == [at[down]]


@pytest.mark.parametrize(
    ("answered", "settings", "stops"),
    [
        (False, UPGRADE, True),
        (True, UPGRADE, False),
        (False, {"provision_toolkit_version": "1.20.0"}, False),
    ],
)
def test_a_rerun_after_a_lost_canary_picks_no_other(store, monkeypatch, answered, settings, stops):
    plan_cases(store, idle(3, UPGRADE), "apply")
    canary = store.load("i1")
    rollout.note(canary)
    if answered:
        plan_cases(store, idle(3, UPGRADE), "plan")

    dark = Record(name="i1", mode="apply", settings=canary.settings)
    dark, prepare = end(dark, State.UNREACHABLE, error("node-unreachable", "", "")), stages.prepare
    monkeypatch.setattr(stages, "prepare", lambda *given: (prepare(*given), store.save(dark)))
    plan_cases(store, {name: idle(3, settings)[name] for name in ("i2", "i3")}, "apply")
    assert refused(store, 1) == ({"i2": SKIPPED} if stops else {})
    assert (store.load("i1").outcome.findings[0].code == "lost-in-rollout") == stops
