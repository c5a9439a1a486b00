"""What a Slurm cluster's files become, and what stops or spares a node."""

import pytest

from provisioner.planning.platforms import plan_cluster
from provisioner.platforms.slurm.apply import STAGE
from tests.unit.slurm_hosts import RIGHT, START, edited, host, in_cluster_part, planned, shown

N1 = "NodeName=n1 Gres=gpu:a100:2"
LOW = "gres/gpu count reported lower than configured (2 < 4)"
MIG = {"mig": ["3g.20gb", "3g.20gb"]}
INSTANCES = (
    "NodeName=n1 {0}Name=gpu Type=3g.20gb MultipleFiles=/dev/nvidia0,/dev/cap0,/dev/cap1\n"
    "NodeName=n1 {0}Name=gpu Type=3g.20gb MultipleFiles=/dev/nvidia0,/dev/cap2,/dev/cap3\n"
    "NodeName=n1 {0}Name=gpu Type=a100 File=/dev/nvidia1"
)
SPLIT = "NodeName=n1 Gres=gpu:3g.20gb:2,gpu:a100:1"
TWO = {"settings": {"provision_gpu_count": 2}}
SAME = None


def pair(store, slurm=N1, gres=RIGHT, mode="plan", **more):
    return planned(store, mode, head=host("head", slurm, gres), n1=host("n1", slurm, gres, **more))


def codes(record):
    return [each.code for each in record.outcome.findings if each.severity != "info"]


def changes(record):
    return [change.id for change in record.outcome.changes]


@pytest.mark.parametrize(
    ("slurm", "gres", "more", "new_slurm", "new_gres"),
    [
        ("NodeName=n1", "", {}, N1, f"NodeName=n1 {RIGHT}"),
        (N1, RIGHT, {}, SAME, SAME),
        ("NodeName=n1 Gres=gpu:2", "Name=gpu File=/dev/nvidia[0,1] Cores=0-3", {}, SAME, SAME),
        ("NodeName=n1 Gres=gpu:2", RIGHT, {}, SAME, SAME),
        (N1, "AutoDetect=nvml", {}, SAME, SAME),
        (N1, "AutoDetect=nvml\nName=gpu Type=a100", {}, SAME, SAME),
        ("NodeName=n1 Gres=gpu:4", "AutoDetect=nvidia", TWO, "NodeName=n1 Gres=gpu:2", SAME),
        (
            N1,
            f"AutoDetect=nvml\n{RIGHT}",
            {"plugins": ["gpu_generic.so"]},
            SAME,
            f"AutoDetect=nvml\n{RIGHT}\nNodeName=n1 AutoDetect=off",
        ),
        (
            "nodename=n1 gres=shard:8,gpu:tesla:1,nic:1 # ours",
            "NodeName=n[1-2] AutoDetect=nvml\nName=shard Count=8",
            {},
            "nodename=n1 gres=gpu:tesla:2,shard:8,nic:1 # ours",
            "NodeName=n2 AutoDetect=nvml\nName=shard Count=8\n"
            "NodeName=n1 AutoDetect=off Name=gpu Type=tesla File=/dev/nvidia[0-1]",
        ),
        (
            "NodeName=DEFAULT Gres=gpu:a100:4\nNodeName=n[0-3] NodeAddr=ib[08-11] Port=[7-10]",
            "Name=gpu Type=a100 File=/dev/nvidia[0-3] Cores=0-7 Flags=nvidia_gpu_env",
            TWO,
            "NodeName=DEFAULT Gres=gpu:a100:4\nNodeName=n0 NodeAddr=ib08 Port=7\n"
            "NodeName=n1 NodeAddr=ib09 Port=8 Gres=gpu:a100:2\n"
            "NodeName=n[2-3] NodeAddr=ib[10-11] Port=[9-10]",
            "NodeName=n[0,2-3] Name=gpu Type=a100 File=/dev/nvidia[0-3] Cores=0-7 "
            f"Flags=nvidia_gpu_env\nNodeName=n1 {RIGHT} Cores=0-7 Flags=nvidia_gpu_env",
        ),
        (
            "NodeName=n1\nNodeName=n2 Gres=gpu:nvidia_a100:8,gpu:t4:1",
            "",
            {},
            "NodeName=n1 Gres=gpu:nvidia_a100:2\nNodeName=n2 Gres=gpu:nvidia_a100:8,gpu:t4:1",
            "NodeName=n1 Name=gpu Type=nvidia_a100 File=/dev/nvidia[0-1]",
        ),
        (
            N1,
            RIGHT,
            {"settings": {"provision_slurm_gpu_type": "big"}},
            "NodeName=n1 Gres=gpu:big:2",
            "NodeName=n1 Name=gpu Type=big File=/dev/nvidia[0-1]",
        ),
        (N1, RIGHT, MIG, SPLIT, INSTANCES.format("")),
        (N1, "AutoDetect=nvml", MIG, SPLIT, SAME),
        ("NodeName=n1 Gres=gpu:a100:1,gpu:a100_3g.20gb:2", "AutoDetect=nvml", MIG, SAME, SAME),
        (
            N1,
            "AutoDetect=nvidia",
            MIG,
            SPLIT,
            "AutoDetect=nvidia\n" + INSTANCES.format("AutoDetect=off "),
        ),
        (
            SPLIT,
            INSTANCES.format(""),
            {},
            N1,
            "NodeName=n1 Name=gpu Type=a100 File=/dev/nvidia1\n"
            "NodeName=n1 Name=gpu Type=a100 File=/dev/nvidia0",
        ),
    ],
)
def test_the_files_change_as_little_as_they_can(store, slurm, gres, more, new_slurm, new_gres):
    wanted = (new_slurm or slurm, new_gres or gres)
    for record in pair(store, slurm, gres, **more).values():
        assert edited(record, slurm, gres) == wanted
    for record in pair(store, *wanted, **more).values():
        assert record.constraints.platforms["slurm"]["edits"] == {"files": [], "packed": []}


@pytest.mark.parametrize(
    ("types", "line"), [("", "GresTypes=gpu"), ("GresTypes=nic\n", "GresTypes=gpu,nic")]
)
def test_gpu_becomes_one_of_the_gres_types(store, types, line):
    start = START.replace("GresTypes=gpu\n", types)
    records = planned(
        store, **{name: host(name, N1, RIGHT, start=start) for name in ("head", "n1")}
    )
    assert line in edited(records["head"], N1, RIGHT, start)[0].splitlines()


def test_each_gres_conf_gets_the_lines_of_the_nodes_that_read_it(store):
    slurm, own = "NodeName=n[1-3]", "Name=nic Count=1"
    records = planned(
        store,
        head=host("head", slurm),
        n1=host("n1", slurm),
        n2=host("n2", slurm, configless=True),
        n3=host("n3", slurm, own),
    )
    all_three = "NodeName=n[1-3] Gres=gpu:a100:2"
    assert edited(records["head"], slurm, "") == (all_three, f"NodeName=n[1-2] {RIGHT}")
    assert edited(records["n3"], slurm, own) == (all_three, f"{own}\nNodeName=n3 {RIGHT}")
    assert changes(records["n2"]) == ["slurm-register"]


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ({}, None),
        ({"version": ""}, "slurm-missing"),
        ({"conf": ""}, "slurm-missing"),
        ({"unreadable": "it includes x"}, "slurm-config-unreadable"),
        ({"start": START + "NodeName=x[3-1]\n"}, "slurm-config-unreadable"),
        ({"start": START + "NodeName=x Port=many\n"}, "slurm-config-unreadable"),
        ({"gres": 'Name=gpu Type="a Weight=9" File=/dev/nvidia0'}, "slurm-config-unreadable"),
        ({"live": {"status": 1, "stderr": "Unable to contact"}}, "slurm-no-controller"),
        ({"live": {"stdout": ""}}, "slurm-no-controller"),
        ({"names": []}, "slurm-node-unknown"),
        ({"names": ["n1", "n2"]}, "slurm-node-unknown"),
        ({"node": shown(state="MIXED", used="gpu:a100:1(IDX:0)")}, None),
        ({"node": shown(state="MIXED", used="gpu:a100:1(IDX:0)"), **MIG}, "slurm-gpus-in-use"),
        ({"node": shown(state="MIXED", used="gpu:0,shard:1(1/4,0/4)"), **MIG}, "slurm-gpus-in-use"),
    ],
)
def test_what_blocks_a_node_changes_nothing_anywhere(store, more, code):
    n1 = host("n1", N1, **{"gres": RIGHT} | more)
    records = planned(store, head=host("head", N1, RIGHT), n1=n1)
    assert (records["n1"].outcome.state, codes(records["n1"])) == (
        ("blocked", [code]) if code else ("ok", [])
    )
    assert changes(records["head"]) == []


@pytest.mark.parametrize(
    ("slurm", "more", "code"),
    [
        ("NodeName=n1 Gres=gpu:v100:2", {}, "slurm-type-misleading"),
        (N1, MIG | {"cgroup": []}, "slurm-mig-unconstrained"),
        (N1, MIG, None),
    ],
)
def test_warnings(store, slurm, more, code):
    assert codes(pair(store, slurm, **more)["n1"]) == [code] * bool(code)


def test_the_nodes_whose_copies_stay_behind_are_named(store):
    (finding,) = pair(store, "NodeName=n[1-4]")["head"].outcome.findings
    assert (finding.code, "n[2-4]" in finding.message) == ("slurm-copies-left", True)


@pytest.mark.parametrize(
    ("start", "found"),
    [
        (START.replace("head", "other"), ["slurm-two-controllers"]),
        (START + "SlurmctldHost=other\n", []),
        (START.replace("head", "other").replace("lab", "second"), []),
    ],
)
def test_a_backup_or_another_clusters_controller_is_no_rival(store, start, found):
    other = host("head", N1, RIGHT, start=start, hostname="other")
    records = planned(store, head=host("head", N1, RIGHT), n1=host("n1", N1, RIGHT), other=other)
    assert codes(records["n1"]) == found


def test_without_the_controller_only_a_nodes_own_gres_conf_changes(store):
    assert changes(planned(store, n1=host("n1", N1))["n1"]) == ["slurm-config", "slurm-register"]
    for case in (host("n1", N1, configless=True), host("n1", "NodeName=n1")):
        record = planned(store, n1=case)["n1"]
        assert (changes(record), codes(record)) == ([], ["slurm-lines-needed"])
        assert f"Add `NodeName=n1 {RIGHT}` to gres.conf." in record.outcome.findings[0].fix


@pytest.mark.parametrize(("version", "restart"), [("23.02.7", True), ("23.11.4", False)])
def test_an_old_controller_is_restarted(store, version, restart):
    head = host("head", N1, version=f"slurm {version}")
    record = planned(store, head=head, n1=host("n1", N1))["head"]
    assert plan_cluster(record.node()).steps["lead"]["slurm"]["control"]["restart"] is restart


def test_a_node_without_a_driver_has_its_changes_named_ahead(store):
    bare = host("n1", N1, RIGHT, smi="") | {"node": "bare"}
    records = planned(store, head=host("head", N1, RIGHT), n1=bare)
    assert changes(records["head"]) == ["slurm-config", "slurm-controller"]
    for record in (records["n1"], planned(store, n1=bare)["n1"]):
        assert changes(record)[-2:] == ["slurm-config", "slurm-register"]


def test_a_configless_node_whose_slurmd_ended_needs_the_controller(store):
    node = host("n1", "", start="", conf="", configless=True, daemons=[])
    assert codes(planned(store, n1=node)["n1"]) == ["slurm-node-unregistered"]
    records = planned(store, head=host("head", N1), n1=node)
    assert edited(records["head"], N1, "") == (N1, f"NodeName=n1 {RIGHT}")
    assert plan_cluster(records["n1"].node()).steps["join"]["slurm"]["slurmd"] == "restart"


@pytest.mark.parametrize(
    ("reason", "daemons", "resumed"),
    [
        (LOW, ["slurmd"], True),
        ("gpu:a100 count too low (1 < 2)", ["slurmd"], True),
        (f"{LOW}, Low RealMemory", ["slurmd"], False),
        ("new fan", ["slurmd"], False),
        ("gpu count is wrong: ticket 7", ["slurmd"], False),
        ("gres/gpu type (t4) reported but not configured", ["slurmd"], True),
        ("new fan", [], False),
    ],
)
def test_only_slurms_drain_for_the_count_is_lifted(store, reason, daemons, resumed):
    record = pair(store, node=shown(state="IDLE+DRAIN", reason=reason), daemons=daemons)["n1"]
    summaries = [change.summary for change in record.outcome.changes]
    assert summaries == ["Register n1 with Slurm as gpu:a100:2, and resume it"] * resumed


def test_a_node_that_failed_its_verification_is_not_declared(store):
    hosts = {name: host(name, "NodeName=n[1-2]") for name in ("head", "n1", "n2")}
    head = in_cluster_part(store, hosts, hosts, ["head", "n1"])["head"]
    assert edited(head, "NodeName=n[1-2]", "") == (f"{N1}\nNodeName=n2", f"NodeName=n1 {RIGHT}")


@pytest.mark.parametrize("state", ["IDLE+DRAIN", "DOWN"])
def test_the_operators_reason_outlasts_slurms(store, state):
    before, after = (
        {
            "head": host("head", N1, RIGHT),
            "n1": host("n1", N1, RIGHT, node=shown(state=now, reason=reason), **MIG),
        }
        for now, reason in ((state, "new fan"), (f"{state}+DRAIN", LOW))
    )
    node = in_cluster_part(store, before, after, ["head", "n1"])["n1"]
    assert node.cluster_steps["join"]["slurm"]["held"] == "new fan"


FORGED = {f"gpu0/gi{n}{c}/access": "/dev/x\nInclude y" for n in (0, 1) for c in ("", "/ci0")}
GOOD = {"stdout": "GPUS=0,1\nGPU 0: A100 (UUID: 0)\n"}


def refusal(text):
    return {"status": 1, "stderr": f"srun: error: Unable to allocate resources: {text}"}


@pytest.mark.parametrize(
    ("more", "job", "found"),
    [
        ({}, GOOD, None),
        ({}, {"stdout": GOOD["stdout"].replace("0,1", "0")}, "error slurm-gpu-count"),
        ({}, {"status": 6, "stdout": "GPUS=0,1\nNo devices were found"}, "error slurm-job-failed"),
        ({}, {}, "error slurm-job-failed"),
        ({}, {"status": None}, "error slurm-job-failed"),
        ({}, refusal("Requested node configuration is not available"), "error slurm-job-failed"),
        ({}, refusal("Requested nodes are busy"), "info slurm-node-busy"),
        ({}, refusal("Invalid account"), "warning slurm-job-not-allowed"),
        ({"node": shown(state="MIXED")}, None, "info slurm-node-busy"),
        ({"node": shown(state="IDLE+DRAIN", reason="fan")}, None, "info slurm-node-held"),
        ({"node": shown(state="DOWN", reason="Not responding")}, None, "warning slurm-node-held"),
        ({"node": shown(state="DOWN", reason="fan")}, None, "info slurm-node-held"),
        ({"node": shown(state="IDLE*")}, None, "error slurm-node-unregistered"),
        ({"node": shown(state="IDLE+DRAIN", reason=LOW)}, GOOD, "error slurm-gpu-count"),
        ({"node": shown(gres="gpu:a100:1")}, GOOD, "error slurm-gpu-count"),
        ({"node": {"status": 1}}, GOOD, "error slurm-gpu-count"),
        (MIG, GOOD, "error slurm-lines-needed"),
        (MIG | {"capabilities": {}}, GOOD, "error slurm-devices-unknown"),
        (MIG | {"capabilities": FORGED}, GOOD, "error slurm-devices-unknown"),
    ],
)
def test_the_check(store, more, job, found):
    def call(function, arguments, limit):
        assert {"--gres=gpu:a100:2", "--nodelist=n1", "--immediate=5"} <= {*arguments["options"]}
        return {"node": more.get("node", shown()), "job": job}

    findings = STAGE.check(pair(store, mode="verify", **more)["n1"], call)
    assert [f"{each.severity} {each.code}" for each in findings] == [found] * bool(found)
