"""The steps of the cluster's part that concern all nodes at once."""

from provisioner.stages import cluster, cluster_rollout
from provisioner.stages.action import Result, StageAction
from provisioner.stages.platforms import stage


class ActionModule(StageAction):
    _VALID_ARGS = frozenset({"turn", "batch"})

    def perform(self) -> Result:
        turn = self._task.args["turn"]
        if turn == "plan":
            waiting = cluster.stop(self.store) if self.stopping() else cluster.plan(self.store)
            acting = {n for r in self.store for steps in r.cluster_steps.values() for n in steps}
            rollout = cluster_rollout.plan(self.store) if acting else cluster_rollout.Rollout()
            return {
                "waiting": waiting,
                "acts": bool(acting),
                "prepares": any(stage(name).prepares for name in acting),
                "drains": list(rollout.drains),
                "batches": list(range(len(rollout.batches))),
            }
        if turn == "admit":
            batch = int(self._task.args["batch"])
            return {"names": cluster_rollout.admit(self.store, batch, self.stopping())}
        if turn == "join":
            cluster.hold_back(self.store)
        else:
            for record in cluster.refresh(self.store).values():
                self.store.save(record)
        return {}
