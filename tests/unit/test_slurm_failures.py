"""What a lost GPU, or one host's failure, means for a Slurm cluster."""

import pytest

from provisioner.outcome import State, error
from provisioner.planning.platforms import plan_cluster
from provisioner.platforms.slurm.apply import STAGE
from provisioner.stages import cluster
from provisioner.stages.outcomes import end
from tests.unit.slurm_hosts import RIGHT, START, host, in_cluster_part, planned, shown

N1 = "NodeName=n1 Gres=gpu:a100:2"
MIG = {"mig": ["3g.20gb", "3g.20gb"]}
BARE = {"smi": "<gpu id=>\n<current_mig>Enabled\n<minor_number>0\n<gpu id=>\n<minor_number>1"}
BROKEN = error("step-failed", "It broke.", "Mend it.")


@pytest.mark.parametrize(
    ("gres", "more"),
    [
        ("gpu:a100:4", {}),
        ("gpu:3", {}),
        ("gpu:a100:2,gpu:t4:1", {}),
        ("gpu:3g.20gb:4,gpu:a100:1", MIG),
        ("gpu:1g.5gb:7,gpu:a100:2", MIG),
        ("gpu:3g.20gb:2,gpu:a100:1", BARE),
    ],
)
@pytest.mark.parametrize("meant", [False, True])
def test_a_count_is_lowered_only_if_that_is_meant(store, gres, more, meant):
    slurm, settings = f"NodeName=n1 Gres={gres}", {"provision_gpu_count": 2} if meant else {}
    n1 = host("n1", slurm, settings=settings, **more)
    records = planned(store, head=host("head", slurm), n1=n1)
    codes = [each.code for each in records["n1"].outcome.findings if each.severity == "error"]
    assert codes == ([] if meant else ["slurm-fewer-gpus"])
    assert bool(records["head"].outcome.changes) is meant


@pytest.mark.parametrize(
    ("gres", "settings", "fails"),
    [("gpu:2", {}, True), ("gpu:2", {"provision_gpu_count": 0}, False), ("(null)", {}, False)],
)
def test_the_check_of_a_node_that_shows_no_gpu(store, gres, settings, fails):
    case = host("n1", N1, node=shown(gres), settings=settings) | {"node": "cpu"}
    found = STAGE.check(planned(store, "verify", n1=case)["n1"], None)
    assert [each.code for each in found] == ["slurm-gpu-count"] * fails


def test_a_node_looks_for_jobs_itself_only_without_the_controller(store):
    for others, idle in (({}, ["n1"]), ({"head": host("head", N1)}, [])):
        node = planned(store, n1=host("n1", N1), **others)["n1"].node()
        assert plan_cluster(node).steps["join"]["slurm"]["idle"] == idle


def test_a_node_that_fails_to_join_does_not_fail_its_controller(store):
    hosts = {"head": host("head", N1, RIGHT), "n1": host("n1", N1)}
    records = in_cluster_part(store, hosts, hosts, hosts)
    store.save(end(records["n1"], State.UNREACHABLE, BROKEN))
    assert cluster.confirm(cluster.refresh(store)["head"], None).outcome.findings == ()


def test_a_failed_controller_holds_back_only_its_own_cluster(store):
    second = START.replace("lab", "second")
    hosts = {name: host(name, "NodeName=n1") for name in ("head", "n1")}
    hosts["head2"] = host("head", "NodeName=n2", start=second)
    hosts["n2"] = host("n2", "NodeName=n2", start=second)
    for name, record in in_cluster_part(store, hosts, hosts, hosts).items():
        store.save(end(record, State.FAILED, BROKEN) if name == "head" else record.finish_leading())
    cluster.hold_back(store)
    assert {record.name for record in store if record.final} == {"head", "n1"}


def test_no_copy_changes_if_the_controller_fails_in_its_step(store):
    def hosts(declared):
        slurm = f"NodeName=n1\nNodeName=n2 Gres=gpu:a100:{declared}"
        head = host("n2", slurm, hostname="head", daemons=["slurmctld", "slurmd"])
        return {"head": head, "n1": host("n1", slurm)}

    records = in_cluster_part(store, hosts(2), hosts(4), ["head", "n1"])
    store.save(records["n1"].finish_leading())
    cluster.hold_back(store)
    assert (records["head"].outcome.state, store.load("n1").outcome.state) == ("failed", "skipped")
