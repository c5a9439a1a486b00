"""Run the module of this name, with the secrets that the files' placeholders stand for."""

from provisioner.stages.action import Result, StageAction


class ActionModule(StageAction):
    _requires_connection = True
    _VALID_ARGS = frozenset({"write", "remove"})

    def perform(self) -> Result:
        arguments = dict(self._task.args)
        texts = "".join(file["content"] for file in arguments.get("write", ()))
        arguments["secrets"] = [
            {"placeholder": placeholder, "value": value}
            for placeholder, value in self.secrets().items()
            if placeholder in texts
        ]
        result: Result = self._execute_module(
            "gpu.provision.files", arguments, task_vars=self.variables
        )
        return result
