"""Survey the node, and save that if asked to. With `last`, the run then ends for the node."""

from provisioner.ansible_ext.action import RemoteAction
from provisioner.outcome import Outcome, State
from provisioner.stages import detached, fetch, lock, on_node, saved
from provisioner.stages.state import Record


class ActionModule(RemoteAction):
    _VALID_ARGS = frozenset({"last"})

    def on_node(self, record: Record) -> Record:
        record = self._survey(record)
        if self._task.args.get("last"):
            return record.finish(Outcome(state=State.OK))
        settings, changing = record.settings, fetch.will_change(record, self.variables)
        timeout = settings.package_lock_timeout if changing else settings.survey_timeout
        heeded = lock.heed(record)
        if heeded is not record:  # the step's own run is alive, and more steps will follow
            return heeded
        return lock.heed(detached.outwait(record, self.call, timeout, self.stopping, self._survey))

    def _survey(self, record: Record) -> Record:
        if folder := saved.folder_in(self.variables):
            return saved.survey(record, self.call, folder)
        return on_node.survey(record, self.call)
