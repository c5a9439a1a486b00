"""Change the node's Kubernetes cluster, from the controller.

`apply` is a list of objects. `labels` are for the node `node`, and null takes one away. `retire`
lists the device plugins that the node has left, each of which is to go once no node has it.
"""

from provisioner.ansible_ext.action import Result, StageAction
from provisioner.platforms.kubernetes.apply import change, relabel
from provisioner.stages.remote_call import RemoteError


class ActionModule(StageAction):
    _VALID_ARGS = frozenset({"apply", "force", "node", "labels", "retire"})

    def perform(self) -> Result:
        record, given = self.record(), self._task.args
        objects, labels, old = given.get("apply", ()), given.get("labels"), given.get("retire", ())
        try:
            if objects or old:
                force = bool(given.get("force"))
                change(record.node(), given.get("node"), objects, retire=old, force=force)
            if labels:
                relabel(self.store, record.node(), given["node"], labels)
        except RemoteError as failure:
            return self.fail(record, failure)
        return {"changed": bool(objects or labels or old)}
