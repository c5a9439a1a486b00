"""The command with good input, and an ssh that goes nowhere."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.command import BIN, ROOT, Run, environment, provision
from tests.unit.sites import VARS


@pytest.mark.parametrize(
    "arguments", ["-i prod plan", "plan -iprod", f"-i {ROOT}/inventory/prod -C"]
)
def test_good_input_gets_as_far_as_ssh(site, arguments):
    folder = site({VARS: "branch: 580\nprovision_driver_version: '{{ branch }}'\n"})
    result = provision(*arguments.split(), "--json", cwd=folder, env={"LC_ALL": "C"})
    assert (result.status, set(result.states.values())) == (1, {"unreachable"})
    assert (folder / "connected").exists()


def test_a_node_that_never_answers_costs_its_deadline(site):
    folder = site({"ssh": "#!/bin/sh\nexec sleep 600\n", VARS: "provision_survey_timeout: 2\n"})
    result = provision("plan", "-i", "prod", "--json", cwd=folder)
    assert result.codes("gpu01.example") == ["node-silent"]


def test_ansible_cfg_can_ask_for_the_sudo_password(site):
    result = provision("-i", "prod", cwd=site({}), env={"ANSIBLE_BECOME_ASK_PASS": "true"})
    assert result.status == 2
    assert "sudo password" in result.stderr


def test_ctrl_c_says_where_each_node_stands_and_leaves_no_ansible_process(site):
    folder = site({"ssh": "#!/bin/sh\necho $PPID >>$(dirname $0)/workers\nexec sleep 20\n"})
    workers = folder / "workers"
    argv = [BIN / "provision", "plan", "-i", "prod", "--json"]
    with subprocess.Popen(
        argv, cwd=folder, env=environment(folder), stdout=subprocess.PIPE
    ) as process:
        while process.poll() is None and not workers.exists():
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        stdout, _ = process.communicate(timeout=15)
    result = Run(process.returncode, stdout, "")
    assert (result.status, result.codes("gpu02.example")) == (1, ["interrupted"])
    for pid in workers.read_text().split():
        command = Path("/proc", pid, "cmdline")
        assert not (command.exists() and command.read_bytes())


@pytest.mark.parametrize("verb", ["plan", "apply"])
def test_a_command_that_is_killed_takes_ansible_with_it(site, verb):
    def stat(pid):
        with contextlib.suppress(OSError):
            return Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()
        return ["Z"]

    folder = site({"ssh": "#!/bin/sh\necho $$ $PPID >>$(dirname $0)/pids\nexec sleep 60\n"})
    noted = folder / "pids"
    argv = [BIN / "provision", verb, "-i", "prod", "--limit", "gpu01.example"]
    with subprocess.Popen(argv, cwd=folder, env=environment(folder)) as process:
        while process.poll() is None and not (noted.exists() and noted.read_text()):
            time.sleep(0.1)
        ssh, worker = noted.read_text().split()
        pids = {ssh, worker, stat(worker)[1]} - {str(os.getpid())}  # a plan has no worker
        process.kill()
    deadline = time.monotonic() + 15
    while (alive := [pid for pid in pids if stat(pid)[0] != "Z"]) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert alive == []
