"""Slurm's files as a node reads and changes them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provisioner.node import journal, units
from provisioner.node.platforms import slurm, slurm_change
from provisioner.platforms.slurm.conf import expand, fold
from provisioner.platforms.slurm.plan import DRAINED

NODES = b"# caf\xe9\r\nNodeName=n1 \\\n   CPUs=2 # rack 7\nNodeName=n2"
CONF = "ClusterName=Lab JobCompPass=secret\nStoragePass=secret GresTypes=nic\ninclude %c.conf\n"
EDITS = [
    {"file": "lab.conf", "old": "NodeName=n1 CPUs=2", "new": ["NodeName=n1 CPUs=2 Gres=gpu:1"]},
    {"file": "gres.conf", "old": None, "new": ["NodeName=n1 Name=gpu File=/dev/nvidia0"]},
]


@pytest.fixture
def etc(tmp_path, monkeypatch):
    (tmp_path / "slurm.conf").write_text(CONF)
    (tmp_path / "real").write_bytes(NODES)
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "lab.conf").symlink_to("real")
    monkeypatch.setattr("provisioner.node.system.pids", list)
    monkeypatch.setattr(journal, "FOLDER", str(tmp_path.with_name(f"{tmp_path.name}-journal")))
    monkeypatch.setattr(slurm_change.time, "sleep", lambda _: None)
    answering(monkeypatch)
    return tmp_path


def answering(monkeypatch, refused=None, stdout="", stderr="fatal: no good"):
    commands = []

    def run(argv, *_):
        commands.append(" ".join(argv))
        return {"status": int(refused in argv), "stdout": stdout, "stderr": stderr}

    for module in (slurm, slurm_change, units):
        monkeypatch.setattr(module, "run", run)
    return commands


def control(etc, restart=False, edits=EDITS):
    step = {"edits": edits, "restart": restart, "idle": ["n1"]}
    return slurm_change.perform("control", str(etc / "slurm.conf"), None, step)


@given(st.lists(st.from_regex(r"(n|gpu-|r1n)?[0-9]{1,3}|a|n1x", fullmatch=True), max_size=9))
def test_a_folded_list_has_the_same_names_in_the_same_order(names):
    assert expand(fold(names)) == tuple(names)


def test_only_the_lines_that_matter_leave_the_host(etc):
    found = slurm.collect({"smi": None}, str(etc / "slurm.conf"))
    assert found["slurm"] == [
        ("slurm.conf", "ClusterName=Lab\nGresTypes=nic"),
        ("lab.conf", "NodeName=n1 CPUs=2\nNodeName=n2"),
    ]
    assert "secret" not in str(found)


def test_a_setting_that_shares_its_line_is_changed_there(etc):
    edits = [{"file": "slurm.conf", "old": "GresTypes=nic", "new": ["GresTypes=gpu,nic"]}]
    assert (control(etc, edits=edits), control(etc, edits=edits)) == (None, None)
    assert (etc / "slurm.conf").read_text() == CONF.replace("=nic", "=gpu,nic")


@pytest.mark.parametrize("verb", ["reconfigure", "restart"])
def test_a_line_that_slurm_quotes_stays_on_the_host(etc, monkeypatch, verb):
    answering(monkeypatch, verb, stderr='error: Parse error in file x line 2: "StoragePas=secret"')
    assert "line 2. The files" in control(etc, restart=verb == "restart")
    assert "secret" not in str(slurm.collect({"smi": None}, str(etc / "slurm.conf")))


def test_a_controller_that_does_not_tell_of_jobs_stops_the_change(etc, monkeypatch):
    answering(monkeypatch, "show")
    assert "no good" in control(etc)
    assert (etc / "real").read_bytes() == NODES


def test_without_the_controller_a_node_spares_its_own_jobs(etc, monkeypatch):
    answering(monkeypatch, stdout="   GresUsed=gpu:a100:1(IDX:0)\n")
    step = {"edits": EDITS, "slurmd": None, "drains": None, "held": "", "idle": ["n1"]}
    assert "a job" in slurm_change.perform("join", str(etc / "slurm.conf"), "n1", step)
    assert (etc / "real").read_bytes() == NODES


@pytest.mark.parametrize("name", ["gone.conf", "slurm.conf", "lab.conf"])
def test_an_include_that_leads_nowhere_is_named(etc, name):
    (etc / "real").write_text(f"Include {name}")
    assert name in slurm.collect({"smi": None}, str(etc / "slurm.conf"))["unreadable"]


def test_an_edit_keeps_the_rest_and_a_second_host_finds_it_made(etc):
    assert (control(etc), control(etc)) == (None, None)
    new = b"# caf\xe9\r\nNodeName=n1 CPUs=2 Gres=gpu:1 # rack 7\nNodeName=n2"
    assert (etc / "real").read_bytes() == new
    assert (etc / "real").stat().st_mode & 0o777 == 0o640
    assert (etc / "gres.conf").read_text() == EDITS[1]["new"][0] + "\n"
    assert [path.read_bytes() for path in etc.glob("*.provision-*")] == [NODES]


@pytest.mark.parametrize("verb", ["reconfigure", "restart"])
def test_files_that_the_controller_refuses_are_put_back(etc, monkeypatch, verb):
    commands = answering(monkeypatch, verb)
    assert "fatal: no good" in control(etc, restart=verb == "restart")
    assert (etc / "real").read_bytes() == NODES
    assert not (etc / "gres.conf").exists()
    assert sum(verb in command.split() for command in commands) == 2


def test_a_file_that_was_edited_meanwhile_is_left(etc):
    (etc / "real").write_text("NodeName=n1 CPUs=4\n")
    assert "has changed since the survey" in control(etc)
    assert not (etc / "gres.conf").exists()


@pytest.mark.parametrize(
    ("used", "stops"),
    [("gpu:a100:1(IDX:0)", True), ("gpu:0,mps:50", True), ("gpu:4090:0(IDX:N/A),nic:1", False)],
)
def test_a_job_that_got_gpus_meanwhile_stops_the_change(etc, monkeypatch, used, stops):
    answering(monkeypatch, stdout=f"   GresUsed={used}\n")
    assert (control(etc) is not None, (etc / "real").read_bytes() == NODES) == (stops, stops)


@pytest.mark.parametrize("state", ["IDLE", "MIXED", "IDLE+RESERVED", "IDLE+PLANNED", "IDLE+DRAIN"])
def test_a_job_is_run_only_on_an_idle_node(etc, monkeypatch, state):
    commands = answering(monkeypatch, stdout=f"   State={state} Weight=1\n")
    slurm.job(str(etc / "slurm.conf"), "n1", [], 1)
    assert any("srun" in command for command in commands) is (state == "IDLE")


LOW = "gres/gpu count reported lower than configured (1 < 4) [slurm@2026-01-01T00:00:00]"


@pytest.mark.parametrize(
    ("state", "reason", "held", "updates"),
    [
        ("IDLE+DRAIN", LOW, "", ["State=RESUME"]),
        ("IDLE+DRAIN", LOW, "new fan", ["State=DRAIN Reason=new fan"]),
        ("IDLE+DRAIN", "new fan [root@2026-01-01T00:00:00]", "", []),
        ("IDLE+DRAIN", "gpu count is wrong [root@2026-01-01T00:00:00]", "", []),
        ("IDLE+DRAIN+INVALID_REG", LOW, "", []),
        ("IDLE", LOW, "", []),
    ],
)
def test_a_node_is_resumed_only_from_slurms_own_drain(
    etc, monkeypatch, state, reason, held, updates
):
    commands = answering(monkeypatch, stdout=f"   State={state} Weight=1\n   Reason={reason}\n")
    step = {"edits": [], "slurmd": None, "drains": DRAINED, "held": held}
    assert slurm_change.perform("join", str(etc / "slurm.conf"), "n1", step) is None
    assert [each.partition("=n1 ")[2] for each in commands if " update " in each] == updates


def test_the_operators_reason_is_on_the_node_until_it_has_joined(etc):
    conf, step = str(etc / "slurm.conf"), {"edits": [], "slurmd": None, "drains": None}
    assert slurm_change.perform("trial", conf, "n1", {"trial": []}, "new fan") is None
    assert journal.load(slurm_change.REASON) == {"format": 1, "reason": "new fan"}
    assert slurm_change.perform("join", conf, "n1", step, "new fan") is None
    assert journal.load(slurm_change.REASON) is None


# What Debian's slurmd 24.11.5 and 22.05.8 said. Each time, `slurmd -G` ended with status 0.
@pytest.mark.parametrize(
    ("said", "refused"),
    [
        ("warning: Ignoring file-less GPU gpu:a100 from final GRES list", True),
        ("error: /dev/nvidia0 is not a valid character or block device, fix your gres.conf", True),
        ("error: Invalid GRES data for gpu, Cores=5000-5001", True),
        ("error: Ignoring gres.conf record, invalid name: nic", False),
        ("error: Domain socket directory /var/spool/slurmd: No such file or directory", False),
        # 22.05 says this of a right file too.
        ("WARNING: A line in gres.conf for GRES gpu has 1 more configured than expected", False),
    ],
)
def test_a_trial_fails_where_slurmd_would_lose_a_gpu(etc, monkeypatch, said, refused):
    answering(monkeypatch, stderr=f"slurmd-n1: {said}\nslurmd-n1: Gres Name=gpu Count=1\n")
    failure = slurm_change.perform("trial", str(etc / "slurm.conf"), "n1", {"trial": EDITS})
    assert failure == (f"slurmd said: slurmd-n1: {said}" if refused else None)


def test_nodes_that_share_a_file_can_write_it_at_the_same_time(tmp_path, monkeypatch):
    path = tmp_path / "gres.conf"
    path.write_text("old")

    def while_another_writes(text):
        monkeypatch.setattr(slurm_change, "encoded", str.encode)
        slurm_change._write(str(path), "theirs", str(path))
        return text.encode()

    monkeypatch.setattr(slurm_change, "encoded", while_another_writes)
    slurm_change._write(str(path), "ours", str(path))
    assert (path.read_text(), list(tmp_path.iterdir())) == ("ours", [path])
