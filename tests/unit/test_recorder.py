"""The GPU recorder, on this machine. tests/e2e/test_toolkit_recorder.py runs it on lab nodes."""

import json
import signal
import subprocess
import sys

import pytest

from provisioner.errors import ParseError
from provisioner.node import active_checks
from scripts.gpu_recorder import recorder_text
from tests import recordings
from tests.command import ROOT, run

START = "sys.exit(module("


def recorder(folder, *statements):
    """With statements of ours before it starts."""
    path = folder / "record-gpu.py"
    path.write_text(
        recorder_text().replace(
            START, "\n".join(["node = module('provisioner.node')", *statements, START])
        )
    )
    return sys.executable, str(path)


def test_it_writes_one_private_file_and_over_no_other(tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit('imported from its folder')")
    argv = recorder(tmp_path, "node.health.query = lambda *_: None")
    done = run(*argv, cwd=tmp_path)
    assert (done.status, "no NVIDIA driver is loaded" in done.stderr) == (1, True), done
    path = tmp_path / "gpu-recording.json"
    assert {each.name for each in tmp_path.iterdir()} == {"json.py", "record-gpu.py", path.name}
    assert path.stat().st_mode & 0o777 == 0o600
    assert "/etc/os-release" in recordings.read(path).answers.survey.files

    before, again = path.read_bytes(), run(*argv, cwd=tmp_path)
    assert (again.status, "File exists" in again.stderr, path.read_bytes()) == (2, True, before)


@pytest.mark.parametrize(
    ("survey", "said"),
    [
        ("int('https://me:hunter2@mirror.example')", "ValueError"),
        ("node.system.time.sleep(600)", "no answer within 1 s"),
    ],
)
def test_a_step_that_fails_or_hangs_is_recorded_as_that(tmp_path, survey, said):
    broken = f"node.collector.survey = lambda **_: {survey}"
    argv = recorder(tmp_path, broken, "node.recording.TIMEOUTS_A_STEP = 1")
    done = run(*argv, "--timeout=1", "-o", "-", cwd=tmp_path)
    assert (done.status, said in json.loads(done.stdout)["failures"]["survey"]) == (1, True)
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGHUP])
def test_a_recorder_that_is_ended_leaves_a_recording(tmp_path, ending):
    waits = "node.collector.survey = lambda **_: (print(flush=True), node.system.time.sleep(600))"
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE}
    hears = "node.system.signal.signal(1, node.system.signal.SIG_DFL)"
    with subprocess.Popen(recorder(tmp_path, waits, hears), **options) as process:
        process.stdout.readline()
        process.send_signal(ending)
    assert "was stopped" in recordings.read(tmp_path / "gpu-recording.json").failures["survey"]


def test_what_it_starts_can_load_no_module_and_make_no_device(tmp_path):
    asks = "node.recording._survey = lambda _: print(node.system.run(['cat', '/proc/self/status']))"
    status = run(*recorder(tmp_path, asks), cwd=tmp_path).stdout.replace("\\t", " ").split("\\n")
    assert "NoNewPrivs: 1" in status
    (permitted,) = (int(line.split()[1], 16) for line in status if line.startswith("CapPrm"))
    assert permitted & (1 << 16 | 1 << 27) == 0


@pytest.mark.parametrize(
    ("used", "sees_all", "left"), [(9184, False, True), (50, False, False), (9184, True, False)]
)
def test_memory_in_use_is_a_job_where_processes_can_be_hidden(used, sees_all, left):
    memory = f"<fb_memory_usage><used>{used} MiB</used></fb_memory_usage>"
    report = f"<nvidia_smi_log><gpu><uuid>GPU-0</uuid>{memory}</gpu></nvidia_smi_log>"
    survey = {"smi": {"stdout": report}, "processes": [], "paths": {}}
    assert (
        "GPU-0" in active_checks.run_all(survey, False, 1, sees_all=sees_all)["left_alone"]
    ) is left


def test_a_recording_of_format_1_is_judged_and_a_step_that_it_lacks_passes_nothing(tmp_path):
    document = json.loads((ROOT / "tests/unit/stored/recording-1.json").read_text())
    del document["answers"]["altered"]
    (tmp_path / "cut.json").write_text(json.dumps(document))
    outcomes = recordings.judge(tmp_path / "cut.json")
    failed = [name.partition("[")[0] for name, outcome in outcomes.items() if outcome != "PASSED"]
    assert failed == ["test_another_kernel_than_the_probes_fails_the_gpu"] * 2
    assert len(outcomes) >= 10


@pytest.mark.parametrize(
    ("text", "said"),
    [('{"format": 2}', "has format 2"), ('{"format": 1', "line 1"), ("[]", "dict")],
)
def test_another_file_is_refused_with_its_name(tmp_path, text, said):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(ParseError, match=rf"other\.json cannot be used as a recording: .*{said}"):
        recordings.read(tmp_path / "other.json")
