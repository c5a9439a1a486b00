"""The package transaction: how little it repeats, and what it outlives."""

import contextlib
import subprocess
import time

import pexpect
import pytest

from tests.command import BIN, environment
from tests.e2e.probes import files
from tests.fleet import VERSIONS

NEWEST = "595.91.07"
LOGS = {"debian13": "/var/log/dpkg.log", "rocky9": "/var/log/dnf.rpm.log"}
LEFT = "ls -d /var/tmp/provision-* /var/lib/provision/run.json /var/lib/provision/transaction.json"


def end_sessions(node):
    """As logind would. In the lab they are in sshd's own control group, and sshd starts again."""
    node.run("systemctl kill --signal=KILL ssh.service", check=False)
    end = time.monotonic() + 60
    while node.run("true", check=False).returncode:
        assert time.monotonic() < end
        time.sleep(0.2)


@contextlib.contextmanager
def held_inside(site, node, log, line, *arguments):
    """Runs provision, and freezes its step once the log gains such a line. Then kills provision."""
    known = int(node.run(f"cat {log} | wc -l").stdout)
    watcher = "provision_background_services=bash,timeout,tail,grep"
    argv = [BIN / "provision", "-i", "lab", "-e", watcher, *arguments]
    with subprocess.Popen(
        argv, cwd=site.folder, env=environment(site.folder), start_new_session=True
    ) as controller:
        try:
            node.run(
                f"(timeout 600 tail -F -s 0.01 -n +{known + 1} {log} 2>/dev/null &) | "
                f"grep -qE '{line}' && systemctl kill --signal=STOP 'provision-run-*'"
            )
            yield
        finally:
            controller.kill()


def test_a_bare_node_takes_one_refresh_one_transaction_and_one_reboot(site):
    (node,) = site.boot("bare")
    node.run(
        "cat >/usr/local/bin/apt-get; chmod +x /usr/local/bin/apt-get",
        input='#!/bin/sh\necho "$*" >>/root/apt-calls\nexec /usr/bin/apt-get "$@"\n',
    )
    transactions = "cat /var/log/apt/history.log | grep -c ^Start-Date || true"
    boots = "journalctl --list-boots --quiet | wc -l"
    before = [int(node.run(each).stdout) for each in (transactions, boots)]
    # The latest kernel takes a second round of rehearsal.
    arguments = ("--reboot", "-e", "provision_kernel_version=latest")
    result = site.provision(*arguments, "--log-file", "log")
    assert result.states == {"gpu01": "changed"}, result

    calls = [line.split() for line in node.run("cat /root/apt-calls").stdout.splitlines()]
    assert sum("--simulate" in words for words in calls) > 1
    assert sum("update" in words for words in calls) == 1
    assert [int(node.run(each).stdout) - 1 for each in (transactions, boots)] == before
    assert "Need to get 0 B/" in (site.folder / "log").read_text()
    assert node.run(LEFT, check=False).stdout == ""
    assert NEWEST in node.run("apt-cache policy libcuda1").stdout


def test_a_transaction_outlives_its_run_and_the_next_waits_for_it(site):
    (node,) = site.boot("converged")
    arguments = ("--upgrade", "--reboot")
    with held_inside(site, node, LOGS["debian13"], "status unpacked libnv", *arguments):
        end_sessions(node)
    plan = site.provision("plan", "-e", "provision_survey_timeout=20")
    assert (plan.codes("gpu01"), plan.changes("gpu01")) == (["step-in-progress"], []), plan

    node.run("systemctl kill --signal=CONT 'provision-run-*'")
    result = site.provision(*arguments)
    assert result.states == {"gpu01": "changed"}, result
    assert not {"packages-finish", "driver-install"} & set(result.changes("gpu01"))
    assert NEWEST in node.run("nvidia-smi").stdout
    assert node.run(LEFT, check=False).stdout == ""


@pytest.mark.parametrize(
    ("os", "installing", "upgrading", "audit"),
    [
        ("debian13", "status half-installed gcc-14", "status unpacked libcuda1", "dpkg --audit"),
        ("rocky9", "Installed: .*nvidia", "Upgrade: .*nvidia", "dnf --quiet check --duplicates"),
    ],
)
def test_a_power_cut_in_the_package_manager_is_finished(site, os, installing, upgrading, audit):
    (node,) = site.boot("bare", os=os)
    for line, arguments in ((installing, VERSIONS), (upgrading, ("--upgrade",))):
        with held_inside(site, node, LOGS[os], line, "--reboot", *arguments):
            node.power_off()
        node.power_on()
        result = site.provision("--reboot", *arguments)
        assert result.states == {"gpu01": "changed"}, result
        assert "packages-finish" in result.changes("gpu01")
        assert node.run(audit).stdout == ""
        assert node.run(LEFT, check=False).stdout == ""
    assert NEWEST in node.run("nvidia-smi").stdout


def test_a_plan_that_is_declined_leaves_no_lists(site):
    (node,) = site.boot("bare")
    before = files(node)
    argv, variables = ["-i", "lab"], environment(site.folder, TERM="xterm")
    with pexpect.spawn(str(BIN / "provision"), argv, 600, cwd=site.folder, env=variables) as child:
        child.expect_exact("[y/N]")
        assert "provision-lists-" in node.run(LEFT, check=False).stdout
        child.sendline("n")
        child.expect(pexpect.EOF)
    assert (child.exitstatus, files(node) ^ before) == (3, set())
