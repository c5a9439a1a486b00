"""In a rescue: make the step that failed the node's outcome."""

from provisioner.stages.action import Result, StageAction
from provisioner.stages.diagnosis import step_failure
from provisioner.stages.outcomes import end_in_step


class ActionModule(StageAction):
    def perform(self) -> Result:
        task, result = (
            self.variables["ansible_failed_task"],
            self.variables["ansible_failed_result"],
        )
        record = end_in_step(self.record(), step_failure(str(task["name"]), result))
        self.store.save(record)
        return self.publish(record)
