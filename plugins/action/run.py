"""Run commands on the node, detached from the connection, and wait for them.

`commands` and `undo` list argvs, or the fields of `provisioner.steps.Operation`.
"""

from provisioner.ansible_ext.action import OperationsAction
from provisioner.stages.detached import operations_of
from provisioner.steps import Operation


class ActionModule(OperationsAction):
    _VALID_ARGS = frozenset({"commands", "undo"})

    def operations(self) -> list[Operation]:
        return operations_of(self._task.args["commands"])

    def undo(self) -> list[Operation]:
        return operations_of(self._task.args.get("undo", ()))
