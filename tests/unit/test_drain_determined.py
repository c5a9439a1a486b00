"""What Determined's master is asked, and how agents are kept stopped."""

import pytest

from provisioner.node import journal
from provisioner.node.platforms import determined_drain
from provisioner.platforms.determined.drain import PASSWORD, Determined
from provisioner.stages.drain.base import DrainContext, PermanentError
from tests.unit.determined_cluster import AUTHORITY, Cluster
from tests.unit.pipeline import plan_cases

SETTINGS = {"provision_determined_address": "master.example", PASSWORD: "Passw0rd-1"}


class Scene:
    """A master with the agent gpu01, and that agent's node."""

    def __init__(self, store):
        self.store, self.orders, self.calls, self.tasks = store, [], [], {}
        self.slots = {"0": {"enabled": True}, "1": {"enabled": False}}
        self.agent = {"id": "gpu01", "enabled": True, "slots": self.slots}
        self.agents, self.own = [self.agent], ["gpu01"]

    def ask(self, master, path, body=None):
        self.authority = master.authority
        if path.startswith("agents/"):
            self.orders.append((path.removeprefix("agents/gpu01/"), body))
            if "slots" not in path:
                self.agent.update(enabled=not body, draining=bool(body))
        listed = {"agents": self.agents, "allocationIdToSummary": self.tasks}
        return {"version": "0.38.1", "token": "t", **listed}

    def call(self, function, arguments, __):
        self.calls.append(function.__name__)
        if function.__name__ == "ask":
            return determined_drain.ask(**arguments)
        return {"ids": self.own, "tasks": {}} if function.__name__ == "look" else {"changed": True}

    def drainer(self, record):
        return Determined(
            record, DrainContext(self.call, self.store, lambda _: SETTINGS, lambda: False)
        )

    def unmanaged(self, **settings):
        plan_cases(self.store, {"gpu01": {"node": "converged", "settings": SETTINGS | settings}})
        return self.drainer(self.store.load("gpu01"))


@pytest.fixture
def scene(store, monkeypatch):
    scene = Scene(store)
    monkeypatch.setattr(determined_drain.Master, "ask", lambda *given: scene.ask(*given))
    return scene


@pytest.mark.parametrize("enabled", [True, False])
def test_an_agent_is_drained_and_comes_back_as_it_was(scene, enabled):
    scene.slots["0"]["container"], scene.agent["enabled"] = {"id": "abc"}, enabled
    drainer = scene.unmanaged()
    (seen,) = drainer.look([])
    assert (seen.is_out, seen.work) == (not enabled, ("the Determined task in container abc",))
    hold = seen.hold if seen.is_out else drainer.drain(seen.hold)
    assert drainer.resume(hold, changed=True) == ("" if enabled else "disabled")
    drain = {"drain": True}
    orders = [("disable", drain), ("enable", {}), ("slots/1/disable", drain)]
    assert scene.orders == orders * enabled


def test_a_task_without_a_slot_is_waited_for_and_only_then_is_the_agent_stopped(scene):
    part = {"resourcesId": "board", "agentDevices": {"gpu01": {"devices": []}}, "exited": None}
    scene.tasks.update(running={"resources": [part]}, queued={"resources": []})
    drainer = scene.unmanaged()
    hold = drainer.drain(drainer.look([])[0].hold)
    assert drainer.look([hold])[0].work == ("the Determined task in container board",)
    drainer.evict(force=True)
    assert "stop" not in scene.calls

    scene.tasks.clear()
    drainer.look([hold])
    drainer.evict(force=False)
    assert scene.calls[-1] == "stop"
    scene.agents.clear()  # 25 s later
    assert drainer.look([hold])[0].is_out


@pytest.mark.parametrize(
    ("settings", "authority"), [({}, ""), ({"provision_determined_plain_http": True}, None)]
)
def test_the_password_crosses_the_network_in_the_clear_only_on_request(scene, settings, authority):
    scene.unmanaged(**settings).look([])
    assert scene.authority == authority


@pytest.mark.parametrize("left_out", [[], ["head"]])
def test_the_clusters_own_authority_is_the_only_one_trusted(scene, store, left_out):
    cluster = Cluster(store).converge()
    cluster.left_out = left_out
    scene.drainer(cluster.plan().store.load("gpu01")).look([])
    assert scene.authority == AUTHORITY


def test_the_masters_restart_drains_the_agents_of_other_nodes(scene, store):
    cluster = Cluster(store).converge()
    cluster.set(version="0.39.0")
    steps = {"lead": {"determined": cluster.plan().step("head", "lead")}}
    head, scene.own = store.load("head").changed(cluster_steps=steps).pass_verification(), []
    assert [seen.hold.name for seen in scene.drainer(head).look([])] == ["gpu01"]
    assert scene.drainer(head.finish_leading()).look([]) == []


@pytest.mark.parametrize(
    ("agent", "stop", "start"),
    [
        ({"container": "c", "at_boot": False}, ["stop c"], ["start c"]),
        (
            {"container": "c", "at_boot": True},
            ["update --restart=unless-stopped c", "stop c"],
            ["update --restart=always c", "start c"],
        ),
        (
            {"unit": "u", "at_boot": True},
            ["disable --no-reload u", "stop u"],
            ["enable --no-reload u", "start u"],
        ),
        ({}, [], []),
    ],
)
def test_no_boot_starts_a_stopped_agent(monkeypatch, tmp_path, agent, stop, start):
    ran = []

    def run(argv, *_):
        ran.append(" ".join(argv[3:] if argv[0] == "docker" else argv[1:]))
        return {"status": 0, "stderr": ""}

    monkeypatch.setattr(journal, "FOLDER", str(tmp_path))
    monkeypatch.setattr(determined_drain, "run", run)
    monkeypatch.setattr(determined_drain, "_is_gone", lambda _: False)
    monkeypatch.setattr(determined_drain, "_running", lambda: [{"id": "gpu01", **agent}])
    determined_drain.stop()
    assert ran == stop
    determined_drain.start()
    assert (ran, list(tmp_path.iterdir())) == (stop + start, [])


def test_an_agent_that_a_reboot_would_end_for_good_blocks_it(scene, store):
    scene.call = lambda *_: {"ids": ["gpu01"], "tasks": {}, "unstoppable": ["gpu01"]}
    assert scene.unmanaged().look([])
    reboots = {"loaded": "595.58.03 open", "files": {"/sys/module/nvidia_drm/refcnt": "1"}}
    plan_cases(store, {"gpu01": {"node": "converged", "settings": SETTINGS, "collected": reboots}})
    with pytest.raises(PermanentError, match="agent gpu01"):
        scene.drainer(store.load("gpu01")).look([])


@pytest.mark.parametrize("unit", ["determined-agent.service", "cron.service"])
def test_an_agent_with_rm_is_stopped_through_the_unit_that_runs_it(monkeypatch, unit):
    image = "determinedai/determined-agent:0.38.1"
    container = {
        "Id": "c",
        "Args": ["--agent-id=gpu01"],
        "State": {"Pid": 9},
        "Config": {"Image": image, "Env": [], "Hostname": "c", "Labels": {}},
        "HostConfig": {"AutoRemove": True},
    }
    for name, value in {
        "_containers": [container],
        "_stopped": [],
        "read": f"0::/system.slice/{unit}",
        "run": {"stdout": "enabled"},
    }.items():
        monkeypatch.setattr(determined_drain, name, lambda *_, value=value: value)
    monkeypatch.setattr(determined_drain, "pids_named", lambda n: ["7"] if n == "docker" else [])
    monkeypatch.setattr(determined_drain.daemons, "words", lambda _: ["run", "--rm", image])
    (agent,) = determined_drain._running()
    expected = (None, ["gpu01"]) if unit == "cron.service" else (unit, [])
    assert (agent.get("unit"), determined_drain.look()["unstoppable"]) == expected
