"""`plan` runs its playbook in the command's own process, and reaches hosts as Ansible does."""

import os
import re
import signal
import subprocess
import time

import pytest
import yaml

from provisioner.node.system import until
from provisioner.runner import in_process
from tests.command import BIN, ROOT, environment, provision

HOSTS = """
all:
  vars: {jump: "bastion.example"}
  hosts:
    plain.example:
    full.example:
      ansible_host: "{{ 'other' }}.example"
      ansible_port: 2222
      ansible_user: ops
      ansible_ssh_common_args: "-J {{ jump }}"
      ansible_ssh_extra_args: -o Ciphers=aes256-ctr
      ansible_ssh_private_key_file: /keys/one
      ansible_become_method: su
      ansible_become_exe: /opt/su
    root.example: {ansible_user: root, ansible_python_interpreter: /opt/python}
    unprivileged.example:
      ansible_become: false
      ansible_timeout: 7
      ansible_python_interpreter: "/home/{{ ansible_user | default('') }}/python"
"""
# With it the run is ansible-playbook's.
THROUGH_ANSIBLE = {"ANSIBLE_LOG_PATH": "/dev/null"}


def with_ssh(site, script, hosts=HOSTS):
    folder = site({"inventory/prod/hosts.yml": hosts})
    (folder / "ssh").write_text(f"#!/bin/sh\n{script}\n")
    return folder


def plan(folder, *flags, **variables):
    return provision("plan", "-i", "prod", "--json", *flags, cwd=folder, env=variables)


@pytest.mark.parametrize(
    "flags", [(), ("-u", "me", "--timeout", "3", "--ssh-common-args", "-4", "-l", "!root*")]
)
def test_ssh_gets_the_same_command_line_as_from_ansible_playbook(site, flags):
    note = 'echo "$(grep -c ansible-playbook /proc/$PPID/cmdline) $*" >>calls; exit 255'
    folder, seen = with_ssh(site, note), []
    for variables in ({}, THROUGH_ANSIBLE):
        (folder / "calls").write_text("")
        result = plan(folder, *flags, **variables)
        text = re.sub(r"BECOME-SUCCESS-\w+|/provision-\w+/", "", (folder / "calls").read_text())
        seen.append((result.nodes, sorted(text.splitlines())))
    (own_nodes, own), (their_nodes, theirs) = seen
    assert len(own) == (3 if flags else 4)
    assert [line[0] for line in own + theirs] == ["0"] * len(own) + ["1"] * len(own)
    assert ([line[1:] for line in own], own_nodes) == ([line[1:] for line in theirs], their_nodes)


def test_a_host_with_a_password_gives_the_run_to_ansible_playbook(site):
    hosts = "all: {hosts: {a.example: , b.example: {ansible_password: s3cret-word}}}"
    folder = with_ssh(site, 'echo "$SSH_ASKPASS $*" >>calls; exit 255', hosts)
    assert set(plan(folder).states.values()) == {"unreachable"}
    (call,) = (line for line in (folder / "calls").read_text().splitlines() if "b.example" in line)
    assert call.startswith(f"{BIN}/ansible")


@pytest.mark.parametrize(
    ("flags", "variables"),
    [(("--become-password-file", "word"), {}), ((), {"ANSIBLE_BECOME_PASSWORD_FILE": "word"})],
)
def test_sudo_is_offered_the_password_however_its_file_is_named(site, flags, variables):
    folder = with_ssh(site, 'echo "$*" >>calls; exit 255', "all: {hosts: {a.example: }}")
    (folder / "word").write_text("s3cret-word\n")
    plan(folder, *flags, **variables)
    assert re.search(r"sudo -H -S +-p", (folder / "calls").read_text())


@pytest.mark.parametrize(
    ("script", "code"),
    [("sleep 600", "node-silent"), ("cat >/dev/null; exec yes", "node-output-too-large")],
)
def test_a_node_that_never_ends_its_answer_is_given_up_and_its_ssh_ended(site, script, code):
    hosts = "all: {hosts: {a.example: {ansible_user: root}}}"
    folder = with_ssh(site, f"echo $$ >pid; {script}", hosts)
    seconds = 2 if code == "node-silent" else 120
    result = plan(folder, "-e", f"provision_survey_timeout={seconds}")
    assert result.codes("a.example") == [code]
    assert not os.path.exists(f"/proc/{(folder / 'pid').read_text().strip()}")


def test_ctrl_c_ends_every_ssh_at_once_and_no_more_run_than_the_forks(site):
    folder = with_ssh(site, "echo $$ >>pids; exec sleep 600")
    (pids := folder / "pids").touch()
    argv = [BIN / "provision", "plan", "-i", "prod", "--forks", "2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(argv, cwd=folder, env=environment(folder), **pipes) as run:
        until(lambda: len(pids.read_text().split()) == 2, 60, 0.1)
        time.sleep(0.5)
        run.send_signal(signal.SIGINT)
        said = run.communicate(timeout=30)[0]
    assert (run.returncode, "[interrupted]" in said, "Traceback" in said) == (1, True, False), said
    assert [os.path.exists(f"/proc/{pid}") for pid in pids.read_text().split()] == [False, False]


def plays_of(path):
    for play in yaml.safe_load(path.read_text()):
        imported = play.get("ansible.builtin.import_playbook")
        yield from plays_of(path.parent / imported) if imported else [play]


@pytest.mark.parametrize("name", in_process.PLAYBOOKS)
def test_the_playbooks_use_no_keyword_that_the_command_would_pass_over(name):
    known = {"name", "when", "run_once", "delegate_to", "register", "loop", "failed_when"}
    for play in plays_of(ROOT / f"playbooks/{name}.yml"):
        assert set(play) <= {"name", "hosts", "strategy", "gather_facts", "become", "vars", "tasks"}
        assert (play["strategy"], play["gather_facts"]) == ("ansible.builtin.linear", False)
        for task in play["tasks"]:
            if task.get("when") == "__provision_run.mode == 'plan'":  # the play ends here
                break
            (action,) = set(task) - known
            assert action.startswith("gpu.provision.") or task[action] == "end_play"
            assert not task.get("failed_when")
