"""The early start of ansible-playbook, and the number of its forks."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from provisioner.runner.call import Controller, default_forks, playbook_program
from provisioner.runner.handover import EARLY
from provisioner.runner.standby import HANDOVER, standby, through_standby
from tests.command import environment

GIB = 2**30
PLAYBOOK = """\
- hosts: localhost
  gather_facts: false
  tasks:
    - debug: {msg: "{{ lookup('env', 'WORD') }} {{ lookup('file', 'beside') }}"}
    - pause: {seconds: "{{ seconds }}"}
"""


def start(folder, seconds):
    (folder / "play.yml").write_text(PLAYBOOK)
    (folder / "beside").write_text("folder")
    argv = [sys.executable, playbook_program(), "play.yml", "-e", f"seconds={seconds}"]
    stub = through_standby(argv)
    assert HANDOVER in stub
    assert through_standby(argv) == argv  # it serves one run
    return subprocess.Popen(
        stub,
        cwd=folder,
        env=environment(folder, WORD="environment", ANSIBLE_LOCAL_TEMP=str(folder)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def waiting():
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    lines = {int(pid): Path(f"/proc/{pid}/cmdline").read_text() for pid in children}
    return [pid for pid, line in lines.items() if f"{HANDOVER}\0ansible-playbook" in line]


def test_the_standby_runs_as_its_stub_would_and_dies_with_it(tmp_path):
    with standby(), start(tmp_path, 5) as stub:
        assert any("environment folder" in line for line in stub.stdout)
        assert waiting()
        stub.kill()
        assert "PLAY RECAP" not in stub.stdout.read()
        time.sleep(0.1)
        assert not waiting()


def test_the_stub_runs_the_playbook_itself_if_the_standby_has_gone(tmp_path):
    with standby():
        while not (found := waiting()):
            time.sleep(0.01)
        os.kill(found[0], 9)
        with start(tmp_path, 0) as stub:
            assert "environment folder" in stub.stdout.read()
    assert stub.returncode == 0


def test_nothing_that_comes_early_imports_ansible():
    """Ansible would keep the settings of an environment that is not the run's."""
    early = ", ".join((*EARLY, "provisioner.stages.preload"))
    program = f"import sys, {early}; sys.exit('ansible' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_standby_that_is_not_used_is_gone_afterwards():
    with standby():
        pass
    assert not waiting()
    assert through_standby(["python", "script"]) == ["python", "script"]


@pytest.mark.parametrize(
    ("nodes", "cores", "memory", "files", "bundles", "forks"),
    [
        (3, 2, 16 * GIB, 1024, False, 3),
        (200, 2, 16 * GIB, 1024, False, 200),
        (5000, 1, 64 * GIB, 65536, False, 128),
        (5000, 32, 2 * GIB, 65536, False, 32),
        (5000, 32, 6 * GIB, 65536, True, 32),
        (5000, 32, 64 * GIB, 1024, False, 240),
        (5000, 1, 0, 20, False, 5),
    ],
)
def test_forks_suit_the_fleet_and_the_controller(nodes, cores, memory, files, bundles, forks):
    assert default_forks(nodes, Controller(cores, memory, files), bundles) == forks


def test_this_machine_is_measured():
    here = Controller.here()
    assert 1 <= here.cores <= os.cpu_count()
    assert 0 < here.memory <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
