"""Who can reach Determined, where its checkpoints lie, and the order of its restarts."""

import json
import shutil
import ssl
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from provisioner.node.platforms import determined, determined_api, determined_start, determined_tls
from provisioner.node.platforms.determined import MASTER
from provisioner.node.platforms.determined_api import LOCAL, reach
from provisioner.outcome import Disruption, State, error
from provisioner.planning.fleet.drain import plan_drain
from provisioner.planning.model import REBOOT, Draft
from provisioner.planning.platforms import plan_cluster
from provisioner.platforms.determined.apply import STAGE
from provisioner.stages import cluster as stages_cluster
from provisioner.stages.cluster import plan_batches
from provisioner.stages.outcomes import end
from provisioner.stages.remote_call import RemoteError
from provisioner.survey.raw import shaped
from tests.unit.determined_cluster import CHECKPOINTS, CUDA, Cluster, variables
from tests.unit.pipeline import restarted

NOT_SHARED, LEFT_BEHIND = "determined-checkpoints-not-shared", "determined-agents-left-behind"


@pytest.fixture
def cluster(store):
    return Cluster(store)


def master_of(cluster):
    master = cluster.plan().step("head", "lead")["master"]
    published = [each for each in master["options"] if each.startswith("--publish")]
    return json.loads(*master["files"].values()), [each.partition("=")[2] for each in published]


def without_tls(cluster):
    """As the survey finds an installation from before TLS."""
    cluster.converge()
    for seen in cluster.seen.values():
        seen.update(authority="", is_certified=False)
        for each in seen.get("containers", {}).values():
            if each.pop("authority", ""):
                each.update(spec="earlier", names=[])
    cluster.seen["head"]["containers"][MASTER].update(is_public=True, ports=[8080])
    cluster.seen["head"]["sight"]["shares_password"] = True
    return cluster


def test_a_lone_machine_stays_local(cluster):
    del cluster.variables["gpu01"]
    config, published = master_of(cluster)
    assert published == ["127.0.0.1:8080:8080", "172.17.0.1:8080:8080"]
    assert config["telemetry"] == {"enabled": False}
    assert config["resource_manager"]["require_authentication"]
    cluster.set(address="head.example")
    config, published = master_of(cluster)
    assert (published, "tls" in config["security"]) == (["8080:8080"], True)


def test_several_machines_get_tls_and_authenticated_agents(cluster):
    config, _ = master_of(cluster)
    assert (config["port"], set(config["security"]["tls"])) == (8080, {"cert", "key"})
    assert config["resource_manager"]["require_authentication"] is True
    (agent,) = cluster.agents("gpu01")
    own = json.loads(*agent["files"].values())["security"]["tls"]
    assert set(own) == {"enabled", "master_cert", "client_cert", "client_key"}
    assert determined_tls.AUTHORITY_KEY not in cluster.step("head", "lead")["master"]["credentials"]


def test_a_cluster_without_tls_is_moved_under_a_drain(cluster):
    without_tls(cluster).plan()
    assert [*cluster.changes("head")] == [f"determined-{n}" for n in ("master", "user", "agents")]
    assert set(plan_cluster(cluster.store.load("head").node()).drains) == {"lead", "join"}
    assert set(plan_cluster(cluster.store.load("gpu01").node()).drains) == {"join"}
    assert cluster.check("head") == [("shared-password", "error")]
    cluster.seen["head"]["sight"]["shares_password"] = False
    assert cluster.plan().check("head") == [("plain-http", "error")]


@pytest.mark.parametrize(
    ("left_out", "name", "code"),
    [("gpu01", "head", LEFT_BEHIND), ("head", "gpu01", "determined-certificate-missing")],
)
def test_half_a_cluster_is_not_moved(cluster, left_out, name, code):
    without_tls(cluster).left_out = [left_out]
    assert cluster.plan().codes(name) == [code]


def test_an_agent_outside_the_inventory_is_not_locked_out_unsaid(cluster):
    without_tls(cluster).seen["head"]["sight"]["agents"]["other"] = [CUDA]
    assert cluster.plan().codes("head") == [LEFT_BEHIND]


def waiting(cluster):
    store = cluster.plan().store
    for record in list(store):
        store.save(restarted(record).pass_verification())
    stages_cluster.plan(store)
    return store


def fail(store, name):
    store.save(end(store.load(name), State.FAILED, error("step-failed", "It failed.", "Mend it.")))


def test_the_master_stays_if_an_agents_node_has_dropped_out_of_the_move(cluster):
    without_tls(cluster).variables["head"]["provision_approve"] = True
    store = waiting(cluster)
    fail(store, "gpu01")
    with pytest.raises(RemoteError, match="lock out the agents of gpu01"):
        STAGE.check_ready(store.load("head"), "lead", store, None)


def test_the_master_stays_if_the_controller_could_not_drain_the_agents(cluster, monkeypatch):
    monkeypatch.setattr(determined_api, "reach", lambda _: {"failure": "timed out"})
    for each in without_tls(cluster).variables.values():
        each["provision_approve"] = True
    store = waiting(cluster)
    with pytest.raises(RemoteError, match="head:8080: timed out"):
        STAGE.check_ready(store.load("head"), "lead", store, None)


def test_agents_restart_in_batches_after_a_canary_and_a_failure_stops_them(cluster):
    for name in ("gpu02", "gpu03", "gpu04"):
        cluster.variables[name], cluster.seen[name] = variables(), {"containers": {}}
    cluster.converge().set(version="0.39.0")
    for each in cluster.variables.values():
        each.update(provision_batch=2, provision_approve=True)
    store = waiting(cluster)
    batches = plan_batches(store).batches
    assert batches == (("gpu01",), ("gpu02", "gpu03"), ("gpu04",), ("head",))
    stages_cluster.admit(store, 1, stopping=False)
    assert not store.load("gpu03").final
    fail(store, "gpu03")
    stages_cluster.admit(store, 2, stopping=False)
    assert store.load("gpu04").outcome.state is State.SKIPPED


def test_the_plan_names_the_tasks_that_a_restart_waits_for(cluster):
    cluster.converge().seen["head"]["sight"]["tasks"] = {"gpu01": ["0123456789"]}
    assert not [f for f in cluster.plan().store.load("head").plan.findings if "wait" in f.code]
    cluster.set(version="0.39.0")
    for record in cluster.plan().store:
        assert any("container 01234567" in each.message for each in record.plan.findings)


def test_a_failed_dump_leaves_no_file_and_only_the_newest_dumps_stay(monkeypatch, tmp_path):
    def dump(*_, into, **__):
        into.write(b"PGDMP")
        if len(list(tmp_path.iterdir())) > 2 and fails:
            raise determined_start.Failed("start", "db", "No space left on device")

    monkeypatch.setattr(determined_start, "_docker", dump)
    fails = False
    for version in "123":
        determined_start._dump(f"{tmp_path}/before-{version}.dump")
    fails = True
    with pytest.raises(determined_start.Failed, match="No space"):
        determined_start._dump(f"{tmp_path}/before-4.dump")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["before-2.dump", "before-3.dump"]


def folder(kind, identity, *marks):
    return {"file_system": kind, "identity": identity, "marks": [f"{each}.1" for each in marks]}


@pytest.mark.parametrize(
    ("head", "gpu01", "blocked", "proves"),
    [
        (folder("xfs", "a"), folder("xfs", "b"), ["head", "gpu01"], []),
        (folder("xfs", "a"), folder("nfs", "b"), [], ["head", "gpu01"]),
        (folder("nfs", "a", "head", "gpu01"), folder("xfs", "b"), ["gpu01"], []),
        (folder("nfs", "a", "head", "gpu01"), {"failure": "no answer"}, ["gpu01"], []),
        (folder("xfs", "a", "head", "gpu01"), folder("nfs", "b", "head", "gpu01"), [], []),
    ],
)
def test_checkpoints_are_proved_shared_or_block(cluster, head, gpu01, blocked, proves):
    cluster.converge()
    for name, own in (("head", head), ("gpu01", gpu01)):
        cluster.seen[name]["checkpoints"] = {CHECKPOINTS: own}
    names = [*cluster.plan().variables]
    assert [name for name in names if NOT_SHARED in cluster.codes(name)] == blocked
    assert [n for n in names if "determined-checkpoints" in cluster.changes(n)] == proves


def test_one_node_with_agents_needs_no_shared_folder(cluster):
    cluster.variables["head"] |= variables(gpu_agent=False)
    assert [*cluster.plan().changes("gpu01")] == ["determined-agents"]


def test_a_copy_of_the_folder_does_not_pass_the_proof(tmp_path):
    shared, copy = str(tmp_path / "shared"), str(tmp_path / "copy")
    assert determined.look(shared)["marks"] == []
    determined.mark(shared, "a.example")
    shutil.copytree(shared, copy)
    fresh = [determined.mark(shared, "a.example")]
    for each in (shared, copy):
        determined.mark(each, "b")
    assert determined.prove(shared, "b", fresh, 0)
    assert not determined.prove(copy, "b", fresh, 0)
    assert [*map(determined.owner, determined.look(copy)["marks"])] == ["a.example"]


class Version(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"version": "0.38.1"}')


def test_only_the_masters_certificate_passes_for_the_master(monkeypatch, tmp_path):
    monkeypatch.setattr(determined_tls, "FOLDER", str(tmp_path / "other"))
    determined_tls.certify_master([LOCAL])
    other = determined_tls.load(determined_tls.AUTHORITY)
    monkeypatch.setattr(determined_tls, "FOLDER", str(tmp_path / "own"))
    determined_tls.certify_master(["head.example"])
    authority = determined_tls.load(determined_tls.AUTHORITY)
    determined_tls.certify_master(["head.example", LOCAL])
    determined_tls.save(
        determined_tls.AGENT,
        determined_tls.certify_agents({"gpu01": determined_tls.request()})["gpu01"],
    )
    assert {each.stat().st_mode & 0o777 for each in (tmp_path / "own").iterdir()} == {0o600}

    def ask(certificate, key, trusted):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(determined_tls.path_of(certificate), determined_tls.path_of(key))
        with HTTPServer((LOCAL, 0), Version) as server:
            server.socket = context.wrap_socket(server.socket, server_side=True)
            serving = threading.Thread(target=server.handle_request)
            serving.start()
            seen = reach({"host": LOCAL, "port": server.server_port, "authority": trusted})
            serving.join()
        return seen

    assert ask(determined_tls.MASTER, determined_tls.MASTER_KEY, authority) == {"version": "0.38.1"}
    assert (
        "verify failed" in ask(determined_tls.MASTER, determined_tls.MASTER_KEY, other)["failure"]
    )
    assert (
        "verify failed" in ask(determined_tls.AGENT, determined_tls.AGENT_KEY, authority)["failure"]
    )


@pytest.mark.parametrize(("is_master", "schedulers"), [(True, ("determined",)), (False, ())])
def test_a_master_without_agents_is_drained_for_its_nodes_reboot(cluster, is_master, schedulers):
    node = cluster.converge().plan().store.load("head" if is_master else "gpu01").node()
    docker = node.facts.engines.docker
    running = shaped(type(docker), {"containers": [{"name": MASTER, "image": "master"}]})
    engines = node.facts.engines.model_copy(update={"docker": running})
    facts = node.facts.model_copy(update={"engines": engines, "gpu_processes": ("train",)})
    draft = Draft()
    draft.change(REBOOT, "Reboot", Disruption.REBOOT)
    plan_drain(replace(node, facts=facts), draft, ())
    assert draft.steps["drain"].schedulers == schedulers
