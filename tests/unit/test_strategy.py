"""What provision changes in Ansible's free strategy, under the real ansible-playbook."""

import pytest

from tests.command import BIN, ROOT, run

PLAY = """
- hosts: all
  strategy: ansible.builtin.free
  gather_facts: false
  vars: {__provision_stopping: false, kept: earlier}
  tasks:
    - gpu.provision.task_variables:  # which loads the collection
      when: false
"""


@pytest.fixture
def play(tmp_path):
    def play(tasks, **env):
        (tmp_path / "play.yml").write_text(PLAY + tasks)
        argv = (BIN / "ansible-playbook", "-i", "a.example,b.example", "-c", "local", "play.yml")
        return run(*argv, cwd=tmp_path, env={"ANSIBLE_COLLECTIONS_PATH": str(ROOT), **env})

    return play


def test_a_skipped_task_of_ours_starts_no_worker_and_still_registers(play):
    result = play("""
    - debug: {msg: ran}
      when: [true, "inventory_hostname == 'a.example'"]
      register: kept
    - assert: {that: "kept is skipped == (inventory_hostname == 'b.example')"}
    - debug: {msg: "item {{ item }}"}
      loop: [1]
      when: item is defined
    """)
    assert result.status == 0, result
    assert (result.stdout.count('"ran"'), result.stdout.count('"item 1"')) == (1, 2), result
    assert "skipping" not in result.stdout


def test_the_sites_tasks_and_broken_conditions_are_left_to_ansible(play):
    result = play("""
    - debug: {msg: ran}
      when: false
      vars: {gpu_provision_change: {}}
    - debug: {msg: ran}
      when: no_such_variable
    """)
    assert result.stdout.count("skipping") == 2, result
    assert (result.status, "'no_such_variable' is undefined" in result.stdout) == (2, True), result


def test_the_hosts_are_not_looked_over_while_all_are_busy(play):
    result = play("    - debug: {var: \"lookup('pipe', 'sleep 2')\"}\n", ANSIBLE_DEBUG="1")
    assert result.status == 0, result
    # Each line begins with a process id and the time.
    looks = [float(x.split()[1][:-1]) for x in result.stdout.splitlines() if "free host: a." in x]
    assert len(looks) < 20 * (looks[-1] - looks[0])
