"""Plan all nodes. `asking` in the result says that a dry run must follow."""

from provisioner.ansible_ext.action import Result, StageAction
from provisioner.stages import plan as stages


class ActionModule(StageAction):
    _VALID_ARGS = frozenset({"dry_runs"})

    def perform(self) -> Result:
        in_run, everyone = self.variables["ansible_play_hosts_all"], self.variables["groups"]["all"]
        limited = len(in_run) < len(everyone)
        asking = stages.plan(self.store, int(self._task.args["dry_runs"]), limited)
        return {"asking": asking, "drains": self.store.beside("drains").exists()}
