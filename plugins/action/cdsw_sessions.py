"""For the master: wait for the sessions on `host`, in a task that is delegated to it.

With `cordon`, it only cordons or uncordons that node.
"""

import contextlib

from provisioner.ansible_ext.action import DrainAction, Result
from provisioner.errors import ParseError
from provisioner.platforms.cdsw import drain
from provisioner.platforms.cdsw.apply import await_restart, uncordon
from provisioner.stages import lock, peers
from provisioner.stages.remote_call import RemoteError


class ActionModule(DrainAction):
    _VALID_ARGS = frozenset({"host", "once", "cordon"})

    def perform(self) -> Result:
        master, name = self.record(), str(self._task.args["host"])
        cordon = self._task.args.get("cordon")
        if master.final and cordon is not False:
            return {"skipped": True}
        outside = peers.outside(self.store) or {}
        node = outside.get(name) or self.store.load(name)
        self.become, self.python, self.renewal = node.become, node.python, lock.renewal(node)
        if cordon:
            with contextlib.suppress(RemoteError, ParseError):  # the wait counts it as busy
                drain.cordon(node, self.call)
            return {}
        if cordon is False:
            self.store.save(master := uncordon(master, node, self.call))
            return self.publish(master)
        once = bool(self._task.args.get("once"))
        master, waiting = await_restart(master, node, self.drain_context, once)
        self.store.save(master)
        return self.publish(master) | {"failed": master.final, "provision_waiting": waiting}
