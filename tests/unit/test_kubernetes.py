"""Planning for kubernetes, and its check, on a cluster that is a few objects in memory."""

import itertools
import json
from unittest.mock import Mock

import pytest

from provisioner.catalog import load_catalog
from provisioner.node.platforms.kubernetes import machine_digest
from provisioner.node.smi import CONTAINED
from provisioner.planning.platforms import Member, plan_cluster
from provisioner.platforms.kubernetes import apply as kubernetes
from provisioner.platforms.kubernetes.apply import STAGE, change, relabel
from provisioner.platforms.kubernetes.kubectl import Kubectl, KubectlFailed
from provisioner.platforms.kubernetes.objects import PLUGIN_LABEL, SOCKETS
from provisioner.platforms.kubernetes.observe import is_gpu_plugin, why_stuck
from provisioner.platforms.kubernetes.plan import PLATFORM
from provisioner.settings.validate import validate
from provisioner.stages import on_node
from provisioner.stages import plan as stages
from provisioner.stages.remote_call import RemoteError
from provisioner.survey.raw import Survey
from provisioner.survey.site import parse_site
from tests.unit import nodes

BOOT = nodes.survey("containerd")["files"]["/proc/sys/kernel/random/boot_id"].strip()
OWN = {"hostname": "gpu01.example", "addresses": ["192.0.2.1"], "machine": machine_digest("m1")}
ALL = ["kubernetes-runtime-class", "kubernetes-plugin", "kubernetes-labels"]
OPERATOR = {"nvidia.com/gpu.deploy.driver": "true"}
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
DISABLED = {"units": {"containerd.service": "active disabled"}}
"""What provision would put right."""
MIG = "<mig_mode><current_mig>Enabled</current_mig></mig_mode>"
MIG += "<mig_devices><mig_device/><mig_device/></mig_devices>"


def member(name="gpu01", boot=BOOT, machine="m1", address="192.0.2.1", ready="True", **more):
    about = {"bootID": boot, "machineID": machine}
    about["containerRuntimeVersion"] = more.get("runtime", "containerd://2.1.4")
    status = {
        "nodeInfo": about,
        "addresses": [{"type": "InternalIP", "address": address}],
        "conditions": [{"type": "Ready", "status": ready, "message": "PLEG is not healthy"}],
        "allocatable": {f"nvidia.com/{k}": str(n) for k, n in more.get("offers", {}).items()},
    }
    metadata = {"name": name, "labels": dict(more.get("labels", {}))}
    return {"metadata": metadata, "spec": more.get("spec", {}), "status": status}


def daemon_set(name="nvdp", image="nvcr.io/nvidia/k8s-device-plugin:v0.17.0", path=SOCKETS):
    pod = {"containers": [{"image": image}], "volumes": [{"hostPath": {"path": path}}]}
    metadata = {"name": name, "namespace": "gpu", "uid": name}
    return {"metadata": metadata, "spec": {"selector": {}, "template": {"spec": pod}}}


def pod(owner="nvdp", on="gpu01", **status):
    metadata = {"name": f"{owner}-x", "namespace": "gpu", "uid": "p"}
    metadata["ownerReferences"] = [{"uid": owner}]
    return {"metadata": metadata, "spec": {"nodeName": on}, "status": status}


def waiting(reason, message="", **more):
    state = {"waiting": {"reason": reason, "message": message}}
    return {"containerStatuses": [{"name": "c", "state": state, **more}]}


def with_mig(*gpus):
    rows = "".join(f"|   {gpu}  MIG 3g.20gb   9   1   4:4  |\n" * 2 for gpu in gpus)
    return {
        "smi": {"only": dict.fromkeys(gpus, MIG)},
        "fabric": {"mig_instances": {"stdout": rows}},
    }


class Memory:
    server = "https://cluster.example"
    reading, _failure = Kubectl.reading, Kubectl._failure

    def __init__(self):
        self.objects = {"nodes": [member()], "runtimeclasses": [], "daemonsets": [], "pods": []}
        self.refused = set()

    def items(self, kind, namespace=None, labels="", fields=""):
        found = self.objects.get(kind, [])
        if kind == "nodes" and labels:
            key, value = labels.split("=")
            return [each for each in found if each["metadata"]["labels"].get(key) == value]
        return found

    def get(self, kind, name, namespace=None):
        return next((each for each in self.items(kind) if each["metadata"]["name"] == name), None)

    def may(self, verb, resource, namespace=None):
        return (verb, resource) not in self.refused

    def logs(self, *_):
        return "starting\nNo devices found. Waiting indefinitely.\n"

    def apply(self, wanted, force):
        kind = "daemonsets" if wanted["kind"] == "DaemonSet" else "runtimeclasses"
        self.objects[kind].append(wanted)

    def delete(self, kind, name, namespace):
        self.objects[kind] = [e for e in self.objects[kind] if e["metadata"]["name"] != name]

    def run(self, verb, kind, name, how, patch):
        metadata = self.get(kind, name)["metadata"]
        given = json.loads(patch.removeprefix("--patch="))["metadata"]["labels"]
        metadata["labels"] = {k: v for k, v in (metadata["labels"] | given).items() if v}


@pytest.fixture
def cluster(monkeypatch):
    memory = Memory()
    monkeypatch.setattr(Kubectl, "of", lambda _: memory)
    monkeypatch.setattr(kubernetes, "VERIFY_TIMEOUT", 0)
    return memory


@pytest.fixture
def plan(store, cluster):
    def plan(collected=None, node="containerd", mode="plan", **given):
        given = {f"provision_{k}": v for k, v in {"platforms": ["kubernetes"], **given}.items()}
        settings = validate(nodes.TRUST_THE_KEY | given)
        stages.prepare(store, {"gpu01": settings}, mode, None)
        store.members = {"gpu01": Member(address="gpu01", settings=settings)}
        survey = nodes.survey(node, collected) | {"platforms": {"kubernetes": OWN}}
        store.save(on_node.survey(store.load("gpu01"), lambda *_: survey))
        stages.plan(store, 0, limited=False)
        return store.load("gpu01")

    return plan


def changes(record):
    return [change.id for change in record.outcome.changes]


def codes(record):
    return [finding.code for finding in record.outcome.findings if finding.severity != "info"]


def step(record):
    return plan_cluster(record.node()).steps["join"].get("kubernetes")


def carry_out(record, cut=False):
    due = step(record)
    change(record.node(), None, due["objects"], due["labels"], () if cut else due["retire"])


def test_a_node_gets_the_class_the_plugin_and_labels_once(plan, cluster):
    first = plan()
    assert (changes(first), codes(first)) == (ALL, [])
    assert step(first)["labels"]["provision/gpu-model"] == "NVIDIA-A100-SXM4-40GB"
    carry_out(first)
    assert changes(plan()) == []

    spec = cluster.objects["daemonsets"][0]["spec"]["template"]["spec"]
    assert spec["nodeSelector"] == {PLUGIN_LABEL: step(first)["labels"][PLUGIN_LABEL]}
    spec["containers"][0]["resources"] = {"limits": {"memory": "1Gi"}}
    assert changes(plan()) == []
    del spec["runtimeClassName"]
    assert changes(plan()) == ["kubernetes-plugin"]


@pytest.mark.parametrize("shared", [False, True])
def test_runs_that_were_cut_leave_no_plugin_behind_but_another_nodes(plan, cluster, shared):
    carry_out(plan())
    if shared:
        labels = cluster.objects["nodes"][0]["metadata"]["labels"]
        cluster.objects["nodes"].append(member("w2", "b", "m2", "192.0.2.9", labels=labels))
    carry_out(plan(kubernetes_plugin_image="registry.example/plugin:2"), cut=True)
    last = {"kubernetes_plugin_image": "registry.example/plugin:3"}
    carry_out(plan(**last), cut=True)
    assert len(cluster.objects["daemonsets"]) == 3

    again = plan(**last)
    assert changes(again) == ["kubernetes-plugin-retire"]
    carry_out(again)
    assert changes(plan(**last)) == []
    assert len(cluster.objects["daemonsets"]) == 1 + shared


def test_a_clone_in_another_cluster_is_not_changed(plan, cluster, monkeypatch):
    cluster.objects["nodes"] = [member(boot="the clone's")]
    record = plan(kubernetes_timeout=10)
    monkeypatch.setattr(kubernetes, "time", Mock(monotonic=itertools.count(step=6).__next__))
    with pytest.raises(KubectlFailed) as failed:
        carry_out(record)
    assert "wrong cluster" in failed.value.finding.fix
    assert cluster.objects["runtimeclasses"] == cluster.objects["daemonsets"] == []

    def report(_):
        cluster.objects["nodes"] = [member()]

    kubernetes.time.sleep = report  # as a kubelet does, a moment after a reboot
    carry_out(record)
    assert changes(plan()) == []


@pytest.mark.parametrize("kind", ["nodes", "daemonsets"])
@pytest.mark.parametrize("odd", [{}, 5, {"metadata": {"name": 5}}, {"status": None}])
def test_an_object_of_another_shape_blocks_the_node(plan, cluster, kind, odd):
    cluster.objects[kind] = [odd]
    assert codes(plan()) == ["cluster-request-refused"]


def test_an_object_of_another_shape_fails_the_check(plan, cluster):
    cluster.objects["nodes"] = [member(offers={"gpu": 2}, labels={PLUGIN_LABEL: "x"})]
    cluster.objects["pods"] = [{"status": 5}]
    assert [each.code for each in checked(plan)] == ["cluster-request-refused"]


def test_a_node_without_a_gpu_needs_no_cluster(plan, cluster):
    cluster.objects["nodes"] = []
    assert plan(node="cpu").outcome.state == "ok"


@pytest.mark.parametrize(("on", "ours"), [("gpu01", False), ("gpu02", True)])
def test_someone_elses_plugin_is_not_doubled(plan, cluster, on, ours):
    cluster.objects |= {"daemonsets": [daemon_set()], "pods": [pod(on=on)]}
    assert ("kubernetes-plugin" in changes(plan())) == ours
    assert (PLUGIN_LABEL in step(plan())["labels"]) == ours


def test_nor_is_one_that_is_no_daemon_set(plan, cluster):
    cluster.objects["nodes"] = [member(offers={"gpu": 2})]
    assert "kubernetes-plugin" not in changes(plan())


def test_ours_gives_way_to_a_plugin_that_came_later_once_that_is_ready(plan, cluster):
    carry_out(plan())
    cluster.objects["daemonsets"].append(daemon_set())
    cluster.objects["pods"] = [pod(**waiting("CrashLoopBackOff"))]
    assert (changes(plan()), codes(plan())) == ([], ["kubernetes-plugin-doubled"])

    cluster.objects["pods"] = [pod(**READY)]
    assert changes(plan()) == ["kubernetes-plugin-retire"]
    carry_out(plan())
    assert PLUGIN_LABEL not in cluster.objects["nodes"][0]["metadata"]["labels"]
    assert [each["metadata"]["name"] for each in cluster.objects["daemonsets"]] == ["nvdp"]


def test_look_alikes_are_no_gpu_plugins():
    assert not is_gpu_plugin(daemon_set(image="rocm/k8s-device-plugin"))
    assert not is_gpu_plugin(daemon_set(image="nvcr.io/nvidia/mellanox/k8s-rdma-shared-dev-plugin"))
    assert not is_gpu_plugin(daemon_set("gpu-feature-discovery", path="/etc/kubernetes"))
    assert is_gpu_plugin(
        daemon_set("nvidia-device-plugin-daemonset", "registry.example/p@sha256:0")
    )


@pytest.mark.parametrize(
    ("members", "named", "found"),
    [
        ([member("w1", address="192.0.2.9"), member(boot="b", machine="m2")], None, "w1"),
        ([member("w1", boot="earlier")], None, "w1"),
        ([member(boot="earlier", address="192.0.2.9", ready="Unknown")], None, "gpu01"),
        ([member("w1", address="192.0.2.9"), member("w2")], None, "w2"),
        ([member("w1"), member("w2")], "w2", "w2"),
        ([member("w1"), member("w2")], None, "kubernetes-node-ambiguous"),
        ([member("w1", "b", "m2", "192.0.2.9")], None, "kubernetes-node-absent"),
        ([member()], "w1", "kubernetes-node-absent"),
        ([member(boot="b", machine="m2")], None, "kubernetes-wrong-cluster"),
        ([member(boot="b", address="192.0.2.9")], None, "kubernetes-wrong-cluster"),
        ([member(), member("w1", boot="b")], "w1", "kubernetes-wrong-cluster"),
    ],
)
def test_which_node_a_host_is(plan, cluster, members, named, found):
    cluster.objects["nodes"] = members
    record = plan(**{"kubernetes_node_name": named} if named else {})
    assert (codes(record) or [step(record)["node"]]) == [found]


def test_two_hosts_cannot_have_one_name():
    settings = validate({"provision_kubernetes_node_name": "w1"})
    members = {name: Member(address=name, settings=settings) for name in "ab"}
    (problem,) = PLATFORM.check_members(members)
    assert "a and b" in problem.cause


def test_what_would_keep_the_plugin_from_starting_blocks_the_node(plan, cluster):
    single = plan(with_mig(0), kubernetes_mig_strategy="single")
    assert codes(single) == ["kubernetes-mig-strategy"]
    cluster.objects["nodes"] = [member(runtime="cri-o://1.33")]
    cluster.objects["runtimeclasses"] = [{"metadata": {"name": "nvidia"}, "handler": "kata"}]
    assert codes(plan()) == ["kubernetes-engine-differs", "kubernetes-runtime-class-differs"]
    assert changes(plan()) == []


def test_only_the_rights_that_the_plan_needs_count(plan, cluster):
    cluster.refused = {("delete", "daemonsets")}
    assert codes(plan()) == []
    cluster.refused = {("create", "daemonsets")}
    assert codes(plan()) == ["cluster-right-refused"]


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("/run/ostree-booted", "node-image-managed"),
        ("/run/nvidia/validations", "gpu-operator-managed"),
        ("/var/log/pods/gpu_nvidia-driver-daemonset-abcde_1", "gpu-operator-managed"),
    ],
)
def test_immutable_nodes_and_the_operators_are_only_verified(plan, path, code):
    record = plan({"paths": {path: 1}} | DISABLED, mode="apply")
    assert (changes(record), codes(record), step(record)) == ([], [code], None)
    assert list(record.consent.steps.model_dump(exclude_none=True)) == ["verify"]


def test_the_operators_labels_alone_keep_provision_from_installing(plan, cluster):
    cluster.objects["nodes"] = [member(labels=OPERATOR)]
    assert (changes(plan()), codes(plan())) == ([], [])
    assert codes(plan(DISABLED)) == ["gpu-operator-failing"]
    away = {"nvidia.com/gpu.deploy.operands": "false"}
    cluster.objects["nodes"] = [member(labels=OPERATOR | away)]
    assert changes(plan()) == ALL


def test_a_driver_that_the_operator_cannot_bring_up_is_explained(plan, cluster):
    stuck = pod("nvidia-driver-daemonset", **waiting("ImagePullBackOff", "no such tag"))
    cluster.objects |= {"nodes": [member(labels=OPERATOR)], "pods": [stuck]}
    record = plan({"paths": {"/run/nvidia/validations": 1}}, node="bare")
    assert record.outcome.state == "blocked"
    assert "ImagePullBackOff: no such tag" in record.outcome.findings[-1].message


@pytest.mark.parametrize(
    ("node", "path", "managed"),
    [
        ("bare", "/run/nvidia/validations", False),
        ("bare", CONTAINED, True),
        ("bare", "/var/log/pods/gpu_nvidia-driver-daemonset-abcde_1", True),
        ("containerd", "/run/nvidia/validations", False),
        ("containerd", CONTAINED, False),
        ("containerd", "/var/log/pods/gpu_nvidia-driver-daemonset-abcde_1", False),
    ],
)
def test_without_the_platform_only_the_operators_driver_counts(node, path, managed):
    survey = Survey.model_validate(nodes.survey(node, {"paths": {path: 1}}))
    assert parse_site(survey).gpu_operator == managed
    broken = survey.model_copy(update={"smi": None})
    assert parse_site(broken).gpu_operator == (managed or path == CONTAINED)


def checked(plan, collected=None):
    return list(STAGE.check(plan(collected, mode="verify"), None))


@pytest.mark.parametrize(
    ("mig", "offers", "found"),
    [
        ((), {"gpu": 2}, []),
        ((), {"gpu": 1}, ["kubernetes-gpus-missing"]),
        ((), {"gpu": 4}, ["kubernetes-gpus-missing"]),
        ((0, 1), {"gpu": 4}, []),
        ((0, 1), {"gpu": 2}, ["kubernetes-gpus-missing"]),
        ((0,), {"gpu": 1, "mig-3g.20gb": 2, "mig-1g.5gb": 0}, []),
    ],
)
def test_the_count_of_our_plugin(plan, cluster, mig, offers, found):
    cluster.objects["nodes"] = [member(offers=offers, labels={PLUGIN_LABEL: "x"})]
    cluster.objects["pods"] = [pod(**READY)]
    assert [each.code for each in checked(plan, with_mig(*mig) if mig else None)] == found


@pytest.mark.parametrize(
    ("offers", "replicas", "found"),
    [
        ({"gpu": 2}, "1", []),
        ({"gpu.shared": 8}, "4", []),
        ({"gpu": 4}, "4", ["kubernetes-gpus-missing"]),
        ({"gpu": 8}, None, ["kubernetes-gpus-shared"]),
        ({"gpu": 3}, None, ["kubernetes-gpus-missing"]),
    ],
)
def test_the_count_of_a_plugin_that_shares_gpus(plan, cluster, offers, replicas, found):
    labels = {"nvidia.com/gpu.replicas": replicas} if replicas else {}
    cluster.objects["nodes"] = [member(offers=offers, labels=labels)]
    assert [each.code for each in checked(plan)] == found


@pytest.mark.parametrize(
    ("differs", "code"),
    [
        ({"ready": "Unknown"}, "kubernetes-node-not-ready"),
        ({"boot": "earlier"}, "kubernetes-node-not-ready"),
        ({"labels": {PLUGIN_LABEL: "x"}}, "kubernetes-gpus-missing"),
        ({"spec": {"unschedulable": True}}, "kubernetes-node-cordoned"),
    ],
)
def test_a_right_count_is_not_enough(plan, cluster, differs, code):
    cluster.objects["nodes"] = [member(offers={"gpu": 2}, **differs)]
    assert [each.code for each in checked(plan)] == [code]


def test_an_immutable_node_with_no_plugin_is_pointed_to_the_operator(plan):
    (finding,) = checked(plan, {"paths": {"/run/ostree-booted": 1}})
    assert (finding.code, "GPU Operator" in finding.fix) == ("kubernetes-gpus-missing", True)


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (waiting("ErrImageNeverPull", "not present"), "ErrImageNeverPull: not present"),
        (waiting("ContainerCreating"), "FailedCreatePodSandBox: no runtime"),
        (
            waiting(
                "CrashLoopBackOff", lastState={"terminated": {"exitCode": 1, "message": "NVML"}}
            ),
            "CrashLoopBackOff, exit status 1: NVML",
        ),
        (
            {
                "conditions": [
                    {
                        "type": "PodScheduled",
                        "status": "False",
                        "reason": "Unschedulable",
                        "message": "full",
                    }
                ]
            },
            "Unschedulable: full",
        ),
        (
            READY | {"containerStatuses": [{"name": "c", "ready": True, "state": {"running": {}}}]},
            "No devices found",
        ),
    ],
)
def test_a_pods_own_reason(cluster, status, said):
    event = {"reason": "FailedCreatePodSandBox", "message": "no runtime", "lastTimestamp": "1"}
    cluster.objects["events"] = [event]
    assert said in why_stuck(cluster, pod(**status))


@pytest.mark.parametrize("works", [True, False])
def test_a_new_plugin_reaches_a_second_node_only_after_it_works_on_one(store, cluster, plan, works):
    first = member(offers={"gpu": 2}, labels={PLUGIN_LABEL: "old"})
    second = member("gpu02", labels={PLUGIN_LABEL: "old"})
    cluster.objects["nodes"] = [first]
    record = plan(mode="apply", kubernetes_timeout=1)
    cluster.objects["nodes"].append(second)
    cluster.objects["pods"] = [pod(**READY)] if works else []
    labels, states = step(record)["labels"], []
    for name in ("gpu01", "gpu02"):
        try:
            relabel(store, record.node(), name, labels)
        except RemoteError as failure:
            states.append(failure.state)
    assert states == ([] if works else ["failed", "skipped"])
    plugins = {each["metadata"]["labels"][PLUGIN_LABEL] for each in (first, second)}
    assert plugins == {labels[PLUGIN_LABEL] if works else "old"}


@pytest.mark.parametrize(
    ("toolkit", "mode", "privileged"),
    [
        ("1.19.1", "auto", True),
        ("1.20.0", "auto", True),
        ("1.20.1", "auto", False),
        ("1.20.0", "legacy", False),
        ("1.20.1", "cdi", True),
    ],
)
def test_the_mig_plugin_is_privileged_only_where_the_toolkit_withholds_the_monitor(
    plan, toolkit, mode, privileged
):
    packages = dict.fromkeys(load_catalog().toolkit.packages, f"{toolkit}-1")
    engines = {"toolkit_config": f'[nvidia-container-runtime]\nmode = "{mode}"\n'}

    def security(collected):
        plugin = step(plan({"packages": packages, "engines": engines} | collected))["objects"][-1]
        return plugin["spec"]["template"]["spec"]["containers"][0]["securityContext"]

    assert security(with_mig(0)).get("privileged", False) == privileged
    assert "privileged" not in security({})
