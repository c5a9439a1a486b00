"""Write and remove files, with the secrets that their placeholders stand for."""

from provisioner.ansible_ext.action import OperationsAction
from provisioner.steps import Operation


class ActionModule(OperationsAction):
    _VALID_ARGS = frozenset({"write", "remove", "lines"})

    def operations(self) -> list[Operation]:
        return [Operation.model_validate(dict(self._task.args))]
