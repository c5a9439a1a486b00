"""Take one turn in draining a node: `look`, `leave`, `rejoin`, or `rejoin_cluster`.

`guard` looks at its work again, `before` one of the steps of `planning.drain.Moment`.
"""

from ansible.utils.display import Display

from provisioner.stages.action import Result, VisitAction
from provisioner.stages.drain import guard, leave, rejoin
from provisioner.stages.drain.base import Reach
from provisioner.stages.store import Record


class ActionModule(VisitAction):
    _VALID_ARGS = frozenset({"turn", "before"})

    def perform(self) -> Result:
        self.turn = self._task.args["turn"]
        self.winds_up = self.turn not in ("leave", "guard")
        result = super().perform()
        record = self.record()
        if self.winds_up or (self.turn == "guard" and result.get("skipped")):
            return result
        if record.drain is None:  # the roles must not run on a node that was not looked at
            return result | {"failed": True}
        is_waiting = bool(record.drain.waits_for) and not record.final
        waiting = f"Waiting for {record.drain.waits_for}" if is_waiting else ""
        if waiting:  # for whoever runs the playbook without the command
            Display().display(f"{record.name}: {waiting!r}")
        return result | {"failed": record.final, "begun": True, "provision_waiting": waiting}

    def is_due(self, record: Record) -> bool:
        if self.turn == "look":
            return record.will_drain
        if self.turn == "guard":
            return bool(guard.harms(record, self._task.args["before"]))
        if self.turn == "rejoin_cluster":
            return bool(record.verified and not record.final and record.drain)
        return self.turn == "leave" or record.drain is not None

    def visit(self, record: Record) -> Record:
        reach = Reach(self.call, self.store, self.variables["hostvars"].__getitem__, self.stopping)
        if self.turn == "look":
            return leave.look(record, reach)
        if self.turn == "guard":
            return guard.guard(record, reach, self._task.args["before"])
        if self.turn == "leave":
            return leave.leave(record, reach)
        return rejoin.rejoin(record, reach, cluster_done=self.turn == "rejoin_cluster")
