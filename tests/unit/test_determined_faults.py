"""Determined after a cut run, a changed setting, or a bad answer from Docker or the master."""

import contextlib

import pytest

from provisioner.builder import build
from provisioner.builder.request import Group, Kind
from provisioner.node.containers import docker
from provisioner.node.platforms import determined, determined_api, determined_start
from provisioner.node.platforms.determined import DATABASE, GPU_AGENT, MASTER, SPEC_LABEL, VOLUME
from provisioner.node.platforms.determined_api import ApiError, Master
from provisioner.platforms.determined.plan import PLATFORM
from tests.unit.determined_cluster import CUDA, Cluster, variables

LISTING, INSPECTION = "/containers/json?all=1", f"/volumes/{VOLUME}"
LOCAL = {"host": "master.example", "port": 8080, "authority": None}
OWN = {
    "Names": [f"/other/{MASTER}", f"/{MASTER}"],
    "Image": "determined-master",
    "State": "running",
    "Labels": {SPEC_LABEL: "1"},
    "Ports": [{"PrivatePort": 8080, "PublicPort": 8080}],
}


@pytest.fixture
def cluster(store):
    return Cluster(store).converge()


@pytest.fixture
def engine(monkeypatch):
    """Docker's answers, by path."""
    answers = {
        LISTING: [OWN, {"Names": [], "Image": "being-removed"}],
        "/networks/bridge": {},
        INSPECTION: {"message": f"get {VOLUME}: no such volume"},
    }
    monkeypatch.setattr(docker, "ask", answers.__getitem__)
    monkeypatch.setattr(docker, "whole_info", dict)
    monkeypatch.setattr(determined, "_master_config", lambda _: None)
    monkeypatch.setattr(determined_api, "look", lambda *_: {"version": "logged in"})
    return answers


def collect():
    master = {"port": 8080, "admin_password": "a", "database_password": "b"}
    return determined.collect({"docker": {"running": True}}, "", master)


@pytest.mark.parametrize(
    "change", [{}, {"State": "exited"}, {"Ports": [{"PublicPort": 81}]}, {"Labels": None}]
)
def test_the_password_goes_only_to_our_own_master(engine, change):
    engine[LISTING][0] = OWN | change
    assert bool(PLATFORM.parse(collect()).sight.version) == (not change)


@pytest.mark.parametrize("path", [LISTING, INSPECTION])
def test_dockers_error_does_not_read_as_an_empty_node(cluster, engine, path):
    engine[path] = {"message": "timed out"}
    cluster.seen["head"] = collect()
    assert cluster.plan().codes("head") == ["determined-needs-docker"]
    assert cluster.changes("head") == {}


def test_dockers_error_while_starting_is_told(monkeypatch):
    def ask(_):
        raise TimeoutError("timed out")

    monkeypatch.setattr(docker, "ask", ask)
    arguments = {"checkpoints": "", "certificate": "", "authority": ""}
    assert "timed out" in determined_start.join(agents=[], remove=["a"], **arguments)["said"]


def test_no_master_is_left_with_the_databases_old_password(engine, monkeypatch):
    done = []
    for name in ("_wait", "_dump", "_remove", "_set_password", "_note_version", "_replace"):
        monkeypatch.setattr(determined_start, name, lambda *_, name=name: done.append(name))
    monkeypatch.setattr(determined_start, "_with_image", dict)
    engine[f"/networks/{determined.NETWORK}"] = {"Id": "1"}
    arguments = {"postgres": "14", "database_password": "", "version": "", "timeout": 0}
    arguments |= {"admin_password": None, "dump": "a.dump", "local": LOCAL}
    assert determined_start.lead(database=None, master={"name": MASTER}, **arguments)["changed"]
    assert done.index("_dump") < done.index("_remove") < done.index("_set_password")


def test_a_new_volume_gets_a_new_master_after_a_cut_run(cluster):
    cluster.seen["head"]["database"]["determined"] = ""
    assert cluster.plan().changes("head") == {
        "determined-dump": "none",
        "determined-master": "restart",
    }


def test_the_database_alone_keeps_the_master_from_moving(cluster):
    del cluster.seen["head"]["containers"][MASTER]
    assert DATABASE in cluster.seen["head"]["containers"]
    cluster.variables = {"head": variables(), "gpu01": cluster.variables["head"]}
    assert cluster.plan().codes("gpu01") == ["determined-master-moved"]


def test_replacing_a_paused_container_needs_approval(cluster):
    cluster.seen["gpu01"]["containers"][GPU_AGENT]["state"] = "paused"
    assert cluster.plan().changes("gpu01") == {"determined-agents": "restart"}


def test_a_new_checkpoints_folder_is_made_on_the_agents_nodes(cluster):
    cluster.variables["head"] |= variables(checkpoints="/srv/new")
    assert cluster.plan().step("gpu01", "join")["start"]["checkpoints"] == "/srv/new"


def test_a_mig_layout_with_as_many_slots_still_gets_a_new_agent(cluster):
    cluster.variables["gpu01"]["provision_mig"] = ["7g.40gb"]
    assert [each["name"] for each in cluster.plan().agents("gpu01")] == [GPU_AGENT]


@pytest.mark.parametrize(("status", "is_known"), [(401, True), (500, False), (0, False)])
def test_only_a_denial_shows_that_a_user_has_a_password(monkeypatch, status, is_known):
    def ask(*_):
        raise ApiError("no", status)

    monkeypatch.setattr(Master, "ask", ask)
    assert ("failure" not in determined_api.open_accounts(LOCAL)) is is_known


def test_an_agent_that_the_master_only_remembers_is_waited_for(monkeypatch):
    lists = [{"a": [CUDA | {"draining": each}]} for each in (True, True, True, False, False)]
    monkeypatch.setattr(Master, "session", lambda *_: contextlib.nullcontext())
    monkeypatch.setattr(Master, "agents", lambda _: lists.pop(0))
    monkeypatch.setattr("time.sleep", lambda _: None)
    determined_api.wait_for_agents(LOCAL, "", {"a": 1}, [], 5)
    assert lists == []


def test_a_bundle_has_all_that_a_node_without_a_gpu_will_ask_for():
    settings = {"test_image": "test:1", "bundle_images": ["task:1"]}
    kind = Kind(kernels=("6.1",), settings=settings, images=("agent:1",))
    group = Group(os="debian", version="13", machine="x86_64", nodes=(kind,))
    names = [name for name, _ in build._image_names([group], build.Additions())]
    assert names == ["test:1", "task:1", "agent:1"]
