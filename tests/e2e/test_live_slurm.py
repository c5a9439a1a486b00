"""Changes under Debian's Slurm, which no inventory here names as a platform."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import fleet
from tests.command import ROOT
from tests.e2e.conftest import Site
from tests.e2e.probes import docker_pid
from tests.e2e.test_live_drain import UPGRADE, lose_the_runtime, said
from tests.lab.shell import wait_until

FILES = ROOT / "tests/platforms/slurm"
OURS = "provision: changing the node"
SERVING = "idle|allocated|completing"
# A job holds a GPU until it is told to end.
JOB = "exec 3</dev/nvidia0; until [ -e /run/end-$SLURM_JOB_ID ]; do sleep 1; done"


def with_slurm(lab):
    """A snapshot of a converged node that has both daemons, and starts neither."""
    if not (lab.snapshots / "slurm").exists():
        (node,) = lab.add(fleet.spec("mk-slurm", "converged"))
        try:
            install = "cat >/root/install && sh /root/install slurmd slurmctld"
            node.run(install, input=(FILES / "install").read_text())
            node.run("systemctl disable slurmd slurmctld")
            node.snapshot("slurm")
        finally:
            lab.remove(node.name)
    return "slurm"


class Cluster(Site):
    def start(self, count, more=""):
        names = [f"n{number}" for number in range(1, count + 1)]
        snapshot = with_slurm(self.lab)
        self.names = [*names, "head"]
        specs = (fleet.NodeSpec(name, snapshot=snapshot) for name in self.names)
        *self.nodes, self.head = self.lab.add(*specs)
        self.lab.write_inventory(
            self.inventory, names, {n: {"provision_platforms": []} for n in names}
        )
        conf = (FILES / "slurm.conf").read_text() + f"SlurmctldHost=head({self.head.address})\n"
        conf += (
            "JobRequeue=0\nJobCompType=jobcomp/filetxt\nJobCompLoc=/var/lib/slurm/slurmctld/jobs\n"
        )
        files = {
            "slurm.conf": conf + more,
            "nodes.conf": "".join(f"NodeName={n.name} NodeAddr={n.address}\n" for n in self.nodes),
            "cgroup.conf": "CgroupPlugin=disabled\n",
        }
        script = "".join(
            f"cat >/etc/slurm/{name} <<'END'\n{text}END\n" for name, text in files.items()
        )
        self.head.run("sh -e", input=f"{script}systemctl enable --now slurmctld")
        for node in self.nodes:
            node.run("sh -e", input=f"{script}systemctl enable --now slurmd")
        assert wait_until(lambda: set(self.states().values()) == {"idle"}, 120), self.states()

    def states(self):
        """With the reason only where it counts: Slurm goes on showing it after a resume."""
        lines = self.head.run("sinfo -hN -o '%N %T %E'").stdout.splitlines()
        return {
            name: state.rstrip("*") if re.match(SERVING, state) else f"{state} {reason}"
            for name, state, reason in (line.split(" ", 2) for line in lines)
        }

    def jobs(self):
        """The id of the job that runs on each node."""
        lines = self.head.run("squeue -h -t RUNNING -o '%N %i'").stdout.splitlines()
        return dict(map(str.split, lines))

    def submit(self, node):
        self.head.run(f"sbatch -p all -w {node.name} -D / -o /dev/null --wrap '{JOB}'")

    def occupy(self, node):
        self.submit(node)
        assert wait_until(lambda: node.name in self.jobs(), 90)
        return self.jobs()[node.name]

    def endings(self):
        return re.findall(
            r"JobState=(\w+)", self.head.run("cat /var/lib/slurm/slurmctld/jobs").stdout
        )

    def while_draining(self, node, act, *arguments):
        with ThreadPoolExecutor() as pool:
            run = pool.submit(self.provision, "--limit", node.name, *arguments)
            wait_until(lambda: run.done() or OURS in self.states()[node.name], 300)
            assert not run.done(), run.result()
            act()
            return run.result()


@pytest.fixture
def cluster(lab, tmp_path):
    site = Cluster(lab, tmp_path)
    yield site
    lab.remove(*site.names)


def test_a_timeout_and_other_peoples_drains(cluster):
    cluster.start(1)
    (node,), head = cluster.nodes, cluster.head
    lose_the_runtime(node)
    job, pid = cluster.occupy(node), docker_pid(node)

    late = cluster.provision("--yes", "--force", "--drain-timeout", "3")
    assert (late.status, late.states) == (3, {"n1": "pending"}), late
    assert f"the Slurm job {job} of root" in said(late, "drain-timeout", "n1")
    assert (cluster.states(), docker_pid(node)) == ({"n1": "allocated"}, pid)

    def take_over():
        head.run("scontrol update NodeName=n1 State=DRAIN Reason='new fan; $(id)'")
        node.run(f"touch /run/end-{job}")

    result = cluster.while_draining(node, take_over, "--yes")
    assert result.states == {"n1": "changed"}, result
    assert "new fan; $(id)" in said(result, "drained-by-another", "n1")
    assert cluster.states() == {"n1": "drained new fan; $(id)"}

    lose_the_runtime(node)
    assert cluster.provision("--yes").states == {"n1": "changed"}
    assert cluster.states() == {"n1": "drained new fan; $(id)"}
    assert cluster.endings() == ["COMPLETED"]

    lose_the_runtime(node)
    head.run("systemctl stop slurmctld")
    plan = cluster.provision("plan")
    assert plan.states == {"n1": "blocked"}, plan
    assert "Unable to contact slurm controller" in said(plan, "drain-impossible", "n1")


def test_a_failed_node_stays_drained_until_a_run_verifies_it_after_a_reboot(cluster):
    cluster.start(1)
    (node,) = cluster.nodes
    lose_the_runtime(node)
    absent = f"provision_test_image={cluster.lab.services.test_image}-absent"
    failed = cluster.provision("--yes", "-e", absent, "--no-rollback")
    assert failed.states == {"n1": "failed"}, failed
    assert "`scontrol update NodeName=n1 State=RESUME`" in said(failed, "node-still-drained", "n1")
    assert cluster.states() == {"n1": f"drained {OURS}"}

    node.run("systemctl disable slurmd")  # as if it had started before its devices, and ended
    node.reboot()
    cluster.head.run("scontrol update NodeName=n1 State=DOWN Reason='Node unexpectedly rebooted'")
    result = cluster.provision()
    assert (result.status, result.nodes["n1"]["applied"]) == (0, ["resume"]), result
    assert cluster.states() == {"n1": "idle"}
    cluster.occupy(node)


def test_a_driver_upgrade_across_eight_nodes_kills_no_job_and_keeps_to_its_batch(cluster):
    cluster.start(8)
    for node in cluster.nodes:
        cluster.submit(node)
    assert wait_until(lambda: len(cluster.jobs()) == 8, 120)
    done, samples, held = threading.Event(), [], {}

    def watch():
        """A job ends only once its node has been draining for a while. Another is queued."""
        while not done.wait(0.5):
            states = cluster.states()
            out = {n for n, state in states.items() if not re.match(SERVING, state)}
            samples.append(out)
            for node in cluster.nodes:
                if states[node.name].startswith("draining"):
                    held[node.name] = held.get(node.name, 0) + 1
                    if held[node.name] == 10:
                        cluster.submit(node)
                        node.run(f"touch /run/end-{cluster.jobs()[node.name]}")

    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(watch)
        try:
            result = cluster.provision(*UPGRADE, "--batch", "3", timeout=3000)
        finally:
            done.set()
        watcher.result()

    assert set(result.states.values()) == {"changed"}, result
    assert {node["driver"]["loaded"] for node in result.nodes.values()} == {"595.91.07"}
    assert set().union(*samples) == set(result.nodes)
    assert 1 < max(map(len, samples)) <= 3
    assert wait_until(lambda: len(cluster.jobs()) == 8, 120), cluster.states()
    assert cluster.endings() == ["COMPLETED"] * 8
