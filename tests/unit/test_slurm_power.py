"""Slurm's power saving during a change, and restarts of its daemons that would end jobs."""

import pytest

from provisioner.node.platforms import slurm_change
from provisioner.node.platforms.slurm import SlurmError
from provisioner.outcome import State
from provisioner.stages.drain import drain, resume
from provisioner.stages.drain.base import DrainContext
from tests.unit.pipeline import plan_cases
from tests.unit.slurm_hosts import shown
from tests.unit.test_drain import Node, codes


class Saving(Node):
    def __init__(self, store, state="IDLE", loses=0, **config):
        super().__init__(store, state)
        config = dict.fromkeys(("Nodes", "Parts", "States"), "") | config
        self.config = {f"SuspendExc{k}": v for k, v in config.items() if v is not None}
        self.loses, self.noted = loses, False

    def call(self, function, arguments, limit):
        if arguments == {"subject": "slurm-power"}:
            self.noted = False
            return None
        if function.__name__ not in ("power_state", "exclude", "include"):
            return super().call(function, arguments, limit)
        if function.__name__ == "power_state":
            nodes = {"n1": shown(state=self.state)}
            return {"suspends": True, "config": self.config, "nodes": nodes}
        self.noted, self.loses = True, self.loses - 1
        if self.loses < 0:
            names = {*self.excluded.split(","), "n1"} - {
                "",
                "n1" * (function.__name__ == "include"),
            }
            self.config["SuspendExcNodes"] = ",".join(sorted(names))
        return None

    @property
    def excluded(self):
        return self.config["SuspendExcNodes"]


@pytest.mark.parametrize("ends", [State.CHANGED, State.FAILED])
@pytest.mark.parametrize(
    ("given", "during"),
    [
        ({}, "n1"),
        ({"loses": 1}, "n1"),
        ({"Nodes": "login"}, "login,n1"),
        ({"Nodes": "n[1-4]"}, "n[1-4]"),
        ({"Parts": "b"}, ""),
        ({"States": "DOWN,DRAIN", "Nodes": "n[1-4]:2"}, "n[1-4]:2"),
    ],
)
def test_the_node_is_excluded_for_its_change_and_the_sites_list_stays(store, given, during, ends):
    node, seen = Saving(store, **given), []
    before = node.excluded
    node.run(lambda: seen.append(node.excluded), ends)
    assert (seen, node.excluded, node.noted) == ([during], before, False)


@pytest.mark.parametrize(
    "given",
    [
        {"Nodes": "n[1-4]:2"},
        {"States": None},
        {"loses": 9},
        {"state": "MIXED+POWER_DOWN"},
        {"state": "IDLE+REBOOT_REQUESTED"},
    ],
)
def test_a_node_that_cannot_be_kept_on_is_blocked_before_its_drain(store, given):
    node = Saving(store, **given)
    record = node.run(pytest.fail)
    assert record.outcome.state is State.BLOCKED
    assert "slurm-power-saving" in codes(record)
    assert "DRAIN" not in node.state


def test_a_node_that_may_still_be_in_dpkg_stays_excluded(store):
    node = Saving(store)
    node.run(ends=State.UNREACHABLE)
    assert (node.excluded, node.noted) == ("n1", True)


def test_packages_that_need_no_drain_are_covered_too(store):
    node = Saving(store, States="DRAIN")
    settings = {"provision_toolkit_version": "1.20.0"}
    case = {"node": "converged", "collected": {"processes": ["slurmd"]}, "settings": settings}
    plan_cases(store, {"gpu01": case}, "apply")
    reach = DrainContext(node.call, store, lambda _: {}, lambda: False)
    record = store.load("gpu01")
    assert record.will_drain
    assert "slurm-power-saving" in codes(drain.preview(record, reach))
    record = drain.drain(record, reach)
    assert (node.excluded, node.state) == ("n1", "IDLE")
    resume.resume(record, reach)
    assert node.excluded == ""


@pytest.mark.parametrize(
    ("started", "options", "clears"),
    [
        ("/usr/sbin/slurmctld --systemd $SLURMCTLD_OPTIONS", '#SLURMCTLD_OPTIONS="-c"', False),
        ("/bin/sh -c exec slurmctld -D -f /etc/a-c", "", False),
        ("/usr/sbin/slurmctld --systemd $SLURMCTLD_OPTIONS", 'SLURMCTLD_OPTIONS="-c"', True),
        ("/usr/sbin/slurmctld -Dc", "", True),
    ],
)
def test_a_controller_that_would_start_cold(monkeypatch, started, options, clears):
    unit = f"ExecStart={{ argv[]={started} ; }}\nEnvironmentFiles=/etc/default/slurmctld\n"
    monkeypatch.setattr(slurm_change.units, "command", lambda _: unit)
    monkeypatch.setattr(slurm_change, "read", lambda _: options)
    assert bool(slurm_change.restart_danger("slurmctld")) == clears


def test_slurmd_is_not_restarted_where_systemd_would_kill_its_jobs(monkeypatch):
    monkeypatch.setattr(slurm_change, "pids_named", lambda _: ["1"])
    monkeypatch.setattr(slurm_change.out_of_tree, "unit_of", lambda _: "slurmd.service")
    monkeypatch.setattr(slurm_change, "run", lambda argv, *_: pytest.fail(str(argv)))
    monkeypatch.setattr(slurm_change, "run", lambda _: {"stdout": "KillMode=process\n"})
    assert slurm_change.restart_danger("slurmd") is None
    monkeypatch.setattr(slurm_change, "run", lambda _: {"stdout": "KillMode=control-group\n"})
    with pytest.raises(SlurmError, match="KillMode=process"):
        slurm_change.systemctl("restart", "slurmd")
