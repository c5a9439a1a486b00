"""What an operator is asked, shown and left with, when the output is not a plain terminal."""

import json
import re

import pexpect

from tests.command import BIN, environment, provision
from tests.e2e.test_live_rollout import GATE, JOB


def test_a_run_through_tee_asks_and_a_report_gives_health_and_drift(site):
    (node,) = site.boot("converged")
    loaded = node.run("cat /sys/module/nvidia/version").stdout
    line = f"set -o pipefail; {BIN}/provision -i lab --upgrade 2>&1 | tee log"
    options = {"cwd": site.folder, "env": environment(site.folder), "encoding": "utf-8"}
    with pexpect.spawn("bash", ["-c", line], timeout=600, **options) as terminal:
        terminal.expect_exact("Change 1 node? [y/N]")
        due = int(re.search(r"gpu01\S*: (\d+) changes", terminal.before)[1])
        terminal.sendline("n")
        terminal.expect(pexpect.EOF)
        assert terminal.wait() == 3
    assert node.run("cat /sys/module/nvidia/version").stdout == loaded

    drift = ("-e", "provision_upgrade=true", "--limit", "gpu01")
    both = site.provision("report", "--verify", *drift, "-o", "fleet.prom", "-o", "fleet.html")
    assert (both.status, both.states, len(both.changes("gpu01"))) == (3, {"gpu01": "pending"}, due)
    metrics = (site.folder / "fleet.prom").read_text()
    assert re.search(rf'_changes_due{{.*basis="verify",limit="gpu01".*}} {due}\n', metrics)
    assert (site.folder / "fleet.html").stat().st_mode & 0o077 == 0
    assert (
        "--limit gpu01" in provision("report", "--last", "-o", "last.prom", cwd=site.folder).stdout
    )
    assert (site.folder / "last.prom").read_text() == metrics

    node.lose_gpu(0)
    sick = site.provision("report", "--verify", "-o", "fleet.prom")
    assert (sick.status, sick.states) == (1, {"gpu01": "failed"}), sick


def test_a_slice_restarts_nothing_and_progress_says_that_a_node_stays_drained(site):
    (node,) = site.boot("converged")
    node.run(GATE + JOB + "; touch /run/broken")
    commands = {"provision_drain_command": "true", "provision_resume_command": "true"}
    arguments = ("--yes", "--no-rollback", "-e", json.dumps(commands))

    sliced = site.provision(*arguments, "-e", "awx_workflow_job_name=a awx_job_template_name=a")
    assert (sliced.states, sliced.codes("gpu01")) == ({"gpu01": "blocked"}, ["job-sliced"]), sliced

    failed = site.provision(*arguments, "-e", "awx_workflow_job_name=b awx_job_template_name=a")
    assert "node-still-drained" in failed.codes("gpu01"), failed
    assert re.findall(r"Resume the node.*: (.*)", failed.stderr) == ["not done, it stays drained"]
