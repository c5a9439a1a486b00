"""For the master: wait for the sessions on `host`, in a task that is delegated to it."""

from provisioner.stages import deployment, lock
from provisioner.stages.action import Result, VisitAction
from provisioner.stages.platforms import cdsw


class ActionModule(VisitAction):
    _VALID_ARGS = frozenset({"host", "once"})

    def perform(self) -> Result:
        master, name = self.record(), str(self._task.args["host"])
        if master.final:
            return {"skipped": True}
        outside = deployment.outside(self.store) or {}
        node = outside.get(name) or self.store.load(name)
        self.become, self.python, self.renewal = node.become, node.python, lock.renewal(node)
        once = bool(self._task.args.get("once"))
        master, waiting = cdsw.await_restart(
            master, node, self.call, self.store, self.stopping, once
        )
        self.store.save(master)
        return self.publish(master) | {"failed": master.final, "provision_waiting": waiting}
