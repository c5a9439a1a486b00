"""The steps of the cluster's part that concern all nodes at once."""

from provisioner.ansible_ext.action import Result, StageAction
from provisioner.stages import cluster
from provisioner.stages.platforms import stage


class ActionModule(StageAction):
    _VALID_ARGS = frozenset({"operation", "batch"})

    def perform(self) -> Result:
        operation = self._task.args["operation"]
        if operation == "plan":
            waiting = cluster.stop(self.store) if self.stopping() else cluster.plan(self.store)
            involved = {n for r in self.store for steps in r.cluster_steps.values() for n in steps}
            rollout = cluster.plan_batches(self.store) if involved else cluster.Rollout()
            return {
                "waiting": waiting,
                "has_steps": bool(involved),
                "prepares": any(stage(name).prepares for name in involved),
                "drains": list(rollout.drains),
                "batches": list(range(len(rollout.batches))),
            }
        if operation == "admit":
            batch = int(self._task.args["batch"])
            return {"names": cluster.admit(self.store, batch, self.stopping())}
        if operation == "join":
            cluster.hold_back(self.store)
        else:
            for record in cluster.refresh(self.store).values():
                self.store.save(record)
        return {}
