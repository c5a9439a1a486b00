"""A change, made once without a cut, and then on a new node for each cut."""

import contextlib
import re

from provisioner.planning.units import LINKS_UNIT
from tests.crash import configs, points
from tests.crash.trial import Trial
from tests.lab import NodeSpec, faults

# What a node shows when all is well, beside its config files. The boot unit need not have run: the
# boot after a power cut can load the driver before that unit is there.
STATE = """
dpkg --audit; dpkg-query --show | grep -i 'nvidia\\|docker'; cat /sys/module/nvidia/version
ls /sys/module | grep nvidia; ls -d /run/modprobe.d/* /var/lib/provision/*.json 2>/dev/null
systemctl list-units --plain --no-legend --state=active 'nvidia*' 'provision-*' docker.service |
    cut -d ' ' -f 1 | grep -vx provision-nvidia-devices.service
systemctl is-enabled provision-nvidia-devices.service; ls /dev/nvidia*
"""
BACKUP = re.compile(r"daemon\.json\..*")


class Scenario:
    def __init__(self, lab, folder, snapshot, arguments, is_saved=False):
        self.is_saved = is_saved
        self.lab, self.folder, self.snapshot, self.arguments = lab, folder, snapshot, arguments
        with self.trial("uncut") as trial:
            self.before = configs.read(trial.node)
            self.had_driver = trial.node.run("nvidia-smi", check=False).returncode == 0
            run = trial.run()
            assert (run.status, run.states) == (0, {trial.node.name: "changed"}), run
            self.after, self.state = configs.read(trial.node), trial.node.run(STATE).stdout
            self.steps = points.steps_of(trial.events)

    @contextlib.contextmanager
    def trial(self, name):
        (self.folder / name).mkdir()
        spec = NodeSpec(f"{self.snapshot}-{name}", snapshot=self.snapshot, console=False)
        (node,) = self.lab.add(spec)
        try:
            # So an install has every step: nouveau's unload, a reset, and a reboot after all.
            faults.firmware_stays(node, 0, until="boot")
            trial = Trial(node, self.folder / name, self.arguments, self.is_saved)
            try:
                yield trial
            finally:
                trial.kill()
        finally:
            self.lab.remove(node.name)

    def survives(self, name, point):
        """Returns whether the node was out of service at the cut."""
        ours = configs.ours(self.before, self.after)
        with self.trial(name) as trial, configs.written_in_place(trial.node, ours) as in_place:
            node, process = trial.node, trial.run_to(point.event, point.cut)
            was_drained = trial.drained.exists()
            trial.cut(point.cut)
            assert configs.half_written(node, self.before, self.after) == []
            first = trial.recover(process)
            assert "Traceback" not in first.stderr, first
            if point.cut in points.OUTPUT_CUTS:
                self._went_on(trial, first, is_stopped=point.cut == "ctrl-c")

            again = trial.run()
            assert (again.status, again.states[node.name] in ("changed", "ok")) == (0, True), again
            assert not trial.drained.exists(), again
            assert self._differences(node, ours) == []
        assert in_place == set()
        return was_drained

    def _differences(self, node, ours):
        """From the node whose run was not cut."""
        now = configs.read(node)
        odd = set(node.run(STATE).stdout.splitlines()) ^ set(self.state.splitlines())
        odd |= {path for path in ours if now.get(path) != self.after[path]}
        odd |= {path for path in now.keys() ^ self.after.keys() if not BACKUP.search(path)}
        # After a power cut, Docker can boot with its new config before the unit is written.
        is_needless = not any(LINKS_UNIT in path for path in now) and (
            node.run("docker info --format '{{.CgroupDriver}}'").stdout.strip() == "cgroupfs"
        )
        return sorted(each for each in odd if not (is_needless and LINKS_UNIT in each))

    def _went_on(self, trial, run, is_stopped):
        """The node works and is not locked, and the record says where it stands."""
        node, record = trial.node, trial.record
        assert record["exit_status"] == run.status, run
        result = record["results"][node.name]
        codes = {finding["code"] for finding in result["findings"]}
        assert ("node-still-drained" in codes) == trial.drained.exists(), result
        assert node.run("test -e /var/lib/provision/lock.json", check=False).returncode == 1
        if is_stopped:
            assert codes & {"interrupted", "drain-stopped"}, result
        else:
            assert (run.status, result["state"], trial.drained.exists()) == (0, "changed", False)
        if self.had_driver or not is_stopped:
            node.run("nvidia-smi")
