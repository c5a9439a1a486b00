"""Which pods a drain evicts, with objects for a cluster."""

from types import SimpleNamespace

import pytest

from provisioner.platforms.kubernetes.drain import DO_NOT_DISRUPT, SAFE, SAFE_VOLUMES, Kubernetes
from provisioner.platforms.kubernetes.kubectl import KubectlFailed, right_refused
from provisioner.settings.validate import validate
from provisioner.stages.drain.base import DrainContext
from provisioner.survey.journal import Hold
from tests.unit.pipeline import plan_cases

VERSIONS = {"Job": "batch/v1", "PyTorchJob": "kubeflow.org/v1", "RayCluster": "ray.io/v1"}
SCRATCH = {"emptyDir": {}}


def pinned(key, value):
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]
    return {"csi": {}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}


VOLUMES = {
    "nfs": {"nfs": {}},
    "zonal": pinned("topology.kubernetes.io/zone", "a"),
    "lvm": pinned("topology.topolvm.io/node", "n1"),
    "disk": {"local": {"path": "/mnt"}},
}


def claim(name):
    return {"persistentVolumeClaim": {"claimName": name}}


def pod(kind="ReplicaSet", volume=None, mount=None, notes=None, name="p", container="idle"):
    owner = {"kind": kind, "apiVersion": VERSIONS.get(kind, "apps/v1"), "controller": True}
    mounts = [{"name": "v", "mountPath": "/data"} | (mount or {})] if volume else []
    return {
        "metadata": {
            "name": name,
            "namespace": "ml",
            "uid": name,
            "annotations": notes or {},
            "ownerReferences": [owner] if kind else [],
        },
        "spec": {
            "restartPolicy": "Never" if kind.endswith("Job") else "Always",
            "containers": [{"volumeMounts": mounts}],
            "volumes": [{"name": "v"} | volume] if volume else [],
        },
        "status": {"containerStatuses": [{"containerID": f"containerd://{container}"}]},
    }


def drain(*pods, force=False, first=None):
    """What is seen of a cordoned node, and the pods that are then evicted."""
    evicted = []

    def get(kind, name, *_):
        if name == "hidden":
            raise KubectlFailed(right_refused("https://cluster.example", f"get {kind}"))
        return {"spec": VOLUMES[name] if kind == "persistentvolumes" else {"volumeName": name}}

    def call(*_):
        return {"processes": [{"pid": "7", "name": "python", "container": "busy"}]}

    record = SimpleNamespace(settings=validate({}), drain=SimpleNamespace(asked=True))
    drainer = Kubernetes(record, DrainContext(call, None, None, None))
    drainer.kubectl = SimpleNamespace(
        reading=drainer.kubectl.reading,
        run=lambda *_: '{"metadata": {"name": "n1"}, "spec": {"unschedulable": true}}',
        items=lambda *_, **__: pods,
        get=get,
        evict=lambda each: not evicted.append(each["metadata"]["name"]),
    )
    (seen,) = drainer.look([Hold(scheduler="kubernetes", name="n1", pods=first)])
    drainer.evict(force)
    return seen, evicted


@pytest.mark.parametrize(
    ("given", "why"),
    [
        (pod("Job", SCRATCH), "its Job runs it to completion"),
        (pod("PyTorchJob", notes={SAFE: "true"}), "its PyTorchJob runs it to completion"),
        (pod("RayCluster"), "its RayCluster may not replace it"),
        (pod(""), "it has no owner"),
        (pod(volume=SCRATCH), "local data in the emptyDir volume v"),
        (pod(volume={"hostPath": {"path": "/scratch"}}), "local data in the hostPath volume v"),
        (pod(volume={"ephemeral": {}}), "local data in the ephemeral volume v"),
        (pod("StatefulSet", claim("disk")), "local data in the claim disk"),
        (pod("StatefulSet", claim("lvm")), "local data in the claim lvm"),
        (pod("StatefulSet", claim("hidden")), "cannot see whether the claim hidden is local"),
        (pod("StatefulSet", container="busy"), "only once its GPUs are idle"),
        (pod(notes={SAFE: "false"}), "marked as not to be evicted"),
        (pod(notes={DO_NOT_DISRUPT: "true"}), "marked as not to be evicted"),
    ],
)
def test_a_pod_that_would_lose_something_is_waited_for_before_any_is_evicted(given, why):
    seen, evicted = drain(given, pod(name="web"))
    (waited_for,) = seen.work
    assert (why in waited_for, seen.evictions, evicted) == (True, ("the pod ml/web",), [])


@pytest.mark.parametrize(
    "given",
    [
        pod(),
        pod(container="busy"),
        pod("StatefulSet", claim("nfs")),
        pod("StatefulSet", claim("zonal")),
        pod(volume={"emptyDir": {"medium": "Memory"}}, mount={"mountPath": "/dev/shm"}),
        pod(volume={"hostPath": {"path": "/etc/ssl"}}, mount={"readOnly": True}),
        pod(volume=SCRATCH, notes={SAFE_VOLUMES: "tmp,v"}),
        pod("RayCluster", SCRATCH, notes={SAFE: "true"}),
    ],
)
def test_a_pod_that_is_replaced_without_loss_is_named_and_evicted(given):
    seen, evicted = drain(given)
    assert (seen.evictions, evicted) == (("the pod ml/p",), ["p"])


def test_force_gives_up_local_data_and_never_a_job():
    seen, evicted = drain(pod(volume=SCRATCH), pod("", name="bare"), force=True)
    assert (seen.can_force, evicted) == (True, ["p", "bare"])
    seen, evicted = drain(pod("Job"), force=True)
    assert (seen.can_force, evicted) == (False, [])


def test_a_job_that_starts_despite_the_cordon_is_waited_for():
    seen, _ = drain(pod("Job", name="late"), pod(name="web"), first=())
    assert (seen.work, seen.evictions) == (("the pod ml/late (its Job runs it to completion)",), ())


CONTAINERD, DOCKER = "unix:///run/containerd/containerd.sock", "unix:///run/cri-dockerd.sock"
STALE_CONTAINERD = {"engines": {"containerd": {"cri": {"runtimes": {"nvidia": None}}}}}
STALE_DOCKER = {"docker": {"info": {"Runtimes": ["runc"]}}}


@pytest.mark.parametrize(
    ("like", "endpoint", "fault", "change", "drains"),
    [
        ("containerd", CONTAINERD, STALE_CONTAINERD, "containerd-restart", False),
        ("converged", CONTAINERD, STALE_DOCKER, "docker-restart", False),
        ("converged", DOCKER, STALE_DOCKER, "docker-restart", True),
        ("converged", "", STALE_DOCKER, "docker-restart", True),
        ("containerd", CONTAINERD, {"loaded": "595.58.03 open"}, "driver-reload", True),
    ],
)
def test_only_a_change_that_can_harm_a_pod_drains(store, like, endpoint, fault, change, drains):
    collected = {"processes": ["kubelet"], "kubelet_endpoint": endpoint} | fault
    settings = {"provision_engine": "docker" if like == "converged" else "auto"}
    plan_cases(store, {"n1": {"node": like, "collected": collected, "settings": settings}})
    plan = store.load("n1").plan
    assert change in [each.id for each in plan.changes]
    assert bool(plan.steps.drain and "kubernetes" in plan.steps.drain.schedulers) == drains
