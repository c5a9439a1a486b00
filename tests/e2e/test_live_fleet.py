"""One mistake must not reach the whole fleet, and one lost node must not strand the others."""

import json

from tests.e2e.probes import boot_id, docker_pid, files
from tests.e2e.test_live_rollback import NEWER, break_containers, loaded
from tests.fleet import DRIVER

LOCK = "test -e /var/lib/provision/lock.json"
DOWNLOADED_AHEAD = "/var/cache/apt/archives/"
# Under any kernel but the one that runs now.
NO_SSHD = """
mkdir -p /etc/systemd/system/ssh.service.d
printf '[Service]\\nExecCondition=grep -qx %s /proc/sys/kernel/osrelease\\n' \\
    "$(cat /proc/sys/kernel/osrelease)" >/etc/systemd/system/ssh.service.d/kernel.conf
"""
# Cuts the node off as soon as one of Ansible's modules starts, which gets no arguments.
LOST_IN_A_MODULE = """
import os, sys
if sys.orig_argv[1:] == []:
    os.system("systemctl stop ssh.socket ssh.service; pkill -KILL sshd")
"""


def lose_the_runtime(node):
    node.run("rm /etc/docker/daemon.json; systemctl restart docker")


def add_hosts(site, **hosts):
    (site.inventory / "more.json").write_text(json.dumps({"all": {"hosts": hosts}}))


def test_a_kernel_under_which_sshd_does_not_start_costs_one_idle_node(site):
    _, *others = nodes = site.boot("converged", "converged", "converged")
    for node in nodes:
        node.run(NO_SSHD)
    before = [(boot_id(node), files(node)) for node in others]
    settings = "provision_kernel_version=latest provision_reboot_timeout=20"
    result = site.provision("--reboot", "-e", settings)
    assert result.states == {"gpu01": "failed", "gpu02": "skipped", "gpu03": "skipped"}, result
    assert "reboot-timeout" in result.codes("gpu01")
    assert [each["rollout"]["batch"] for each in result.nodes.values()] == [1, 2, 2]
    for node, (booted, had) in zip(others, before, strict=True):
        changed = [each for each in files(node) ^ had if not each.startswith(DOWNLOADED_AHEAD)]
        assert (boot_id(node), changed) == (booted, [])

    again = site.provision("--reboot", "-e", settings)
    assert again.states["gpu02"] == "skipped", again
    assert "lost-in-rollout" in again.codes("gpu01"), again

    # What the lost node was given cannot be seen, so nothing older is undone in its place.
    back = site.provision("rollback", "--check", "--uninstall")
    assert back.codes("gpu02") == ["rollback-run-unknown"], back


def test_a_batch_binds_idle_nodes_and_a_lost_one_strands_no_other(site):
    lost, healthy, head = nodes = site.boot("converged", "converged", "converged")
    for node in nodes:
        lose_the_runtime(node)
    lost.run("cat >$(ls /etc/python3.*/sitecustomize.py)", input=LOST_IN_A_MODULE)
    # As kubeadm starts it, out of sight of the host's own processes.
    head.run(
        "cp /bin/sleep /opt/kube-apiserver; systemd-run unshare --pid --fork /opt/kube-apiserver 1h"
    )

    result = site.provision("--yes", "--batch", "1", "--max-failures", "2")
    expected = {"gpu01": "unreachable", "gpu02": "changed", "gpu03": "changed"}
    assert result.states == expected, result
    assert [each["rollout"]["batch"] for each in result.nodes.values()] == [1, 2, 3]
    assert result.nodes["gpu03"]["rollout"]["control_plane"]
    assert [node.run(LOCK, check=False).returncode for node in (healthy, head)] == [1, 1]


def test_rollback_undoes_only_the_run_that_stopped(site):
    canary, other = site.boot("converged", "converged")
    lose_the_runtime(other)
    assert site.provision().states == {"gpu01": "ok", "gpu02": "changed"}
    break_containers(canary)
    stopped = site.provision("--no-rollback", "-e", f"provision_driver_version={NEWER}")
    assert stopped.states == {"gpu01": "failed", "gpu02": "skipped"}, stopped

    before = files(other), docker_pid(other)
    back = site.provision("rollback")
    assert (back.states, loaded(canary)) == ({"gpu01": "changed", "gpu02": "ok"}, DRIVER), back
    assert back.nodes["gpu01"]["changes"][0]["summary"].startswith("Undo the run of 20")
    again = site.provision("rollback", "--check")
    assert again.states == {"gpu01": "ok", "gpu02": "ok"}, again
    assert (files(other), docker_pid(other)) == before

    other.run("echo '{' >/var/lib/provision/rollback.json")
    damaged = site.provision("plan")
    assert (damaged.status, damaged.codes("gpu02")) == (1, ["journal-unreadable"]), damaged


def test_two_names_for_one_machine_are_refused_and_a_new_node_follows_its_peers(site):
    one, clone, _ = site.boot("converged", "converged", "bare")
    clone.run(
        "cat >/run/id && mount --bind /run/id /etc/machine-id",
        input=one.run("cat /etc/machine-id").stdout,
    )
    lose_the_runtime(one)
    before = files(one)
    add_hosts(site, twin={"ansible_host": one.address})
    twice = site.provision("--limit", "gpu01,gpu02,twin")
    blocked = {name for name, state in twice.states.items() if state == "blocked"}
    assert (blocked, twice.codes("gpu02")) == ({"gpu01", "twin"}, []), twice
    assert (twice.codes("twin"), files(one) ^ before) == (["same-machine"], set())

    new = site.provision("plan", "--limit", "gpu03")
    assert list(new.nodes) == ["gpu03"]
    assert (new.nodes["gpu03"]["driver"]["wanted"], files(one) ^ before) == (DRIVER, set()), new
