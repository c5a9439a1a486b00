"""Change the node's WML CE release, from the controller. The SSH key never leaves this process."""

from provisioner.ansible_ext.action import Result, StageAction
from provisioner.platforms.kubernetes.kubectl import KubectlFailed
from provisioner.platforms.wmlce.apply import Cluster
from provisioner.stages.drain.guard import Wait
from provisioner.stages.state import Record


class ActionModule(StageAction):
    _VALID_ARGS = frozenset({"namespace", "secret", "deploy", "runtime_class", "remove", "wait"})

    def perform(self) -> Result:
        record, arguments = self.record(), self._task.args
        cluster = Cluster(record)
        try:
            if arguments.get("wait"):
                return self.wait(record, cluster)
            if arguments.get("namespace"):
                cluster.create_namespace()
            if arguments.get("secret"):
                cluster.create_secret()
            if arguments.get("deploy"):
                cluster.deploy(**arguments["deploy"])
            if arguments.get("runtime_class"):
                cluster.give_runtime(arguments["runtime_class"])
            if arguments.get("remove"):
                cluster.helm.remove()
        except KubectlFailed as failure:
            return self.fail(record, failure)
        return {"changed": True}

    def wait(self, record: Record, cluster: Cluster) -> Result:
        release = f"{cluster.namespace}/{cluster.helm.name}"
        wait = Wait(self.store, self.stopping, f"The change of the release {release}")
        record, waiting = wait.until_idle(record, cluster.training)
        self.store.save(record)
        return self.publish(record) | {"failed": record.final, "provision_waiting": waiting}
