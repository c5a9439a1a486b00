"""The plan of a WML CE release, and the controller's side of it where no cluster is needed."""

import json
import subprocess
from dataclasses import replace

import pytest

from provisioner.catalog import load_catalog
from provisioner.outcome import error
from provisioner.planning.model import Draft, FleetConstraints, Node
from provisioner.planning.platforms import Member, platforms_of
from provisioner.platforms.kubernetes.facts import ClusterNode, ObservedNode
from provisioner.platforms.kubernetes.kubectl import KubectlFailed
from provisioner.platforms.wmlce import apply as wmlce
from provisioner.platforms.wmlce.apply import benchmark_command
from provisioner.platforms.wmlce.facts import Chart, ObservedRelease, Release
from provisioner.platforms.wmlce.helm import Helm, chart_of
from provisioner.platforms.wmlce.plan import PLATFORM
from provisioner.settings.validate import InvalidSettings, validate
from provisioner.stages.bundles import Checked
from provisioner.stages.state import Record
from provisioner.survey.facts import parse_survey
from provisioner.survey.raw import Survey
from tests.unit import nodes
from tests.unit.bundles import bundle_of_files

CHART = Chart(name="ibm-wmlce", version="1.0.0")
KEYS = ("id_rsa", "id_rsa.pub")
OWN = "provision-ddl-instance-673d479d"
LABELLED = {"gpu01": OWN, "gpu02": OWN}
RDMA = {"fabric": {"adapters": ["mlx5_0"]}}


def settings_of(plain=None, **more):
    given = {"accept_license": True, "chart": "/charts/ibm-wmlce-1.0.0.tgz"} | more
    named = {f"wmlce_{name}": value for name, value in given.items()} | (plain or {})
    return validate({f"provision_{k}": v for k, v in ({"platforms": "wmlce"} | named).items()})


def plan(
    observed=None, host="gpu01", surveyed=None, away=(), labels=None, handler="nvidia", **more
):
    """The draft and the orders of one of two nodes, or of those in `surveyed`."""
    settings = settings_of(**more)
    fleet = {
        name: Node(
            settings,
            parse_survey(Survey.model_validate(nodes.survey("converged", changes))),
            load_catalog(),
            constraints=FleetConstraints(
                clusters={"kubernetes": ObservedNode(node=ClusterNode(name=name))}
            ),
        )
        for name, changes in (surveyed or {"gpu01": RDMA, "gpu02": RDMA}).items()
    }
    members = {name: Member(address=name, settings=settings) for name in (*fleet, *away)}
    cluster = ObservedNode(node=ClusterNode(name=host, labels=labels or {}), handler=handler)
    constraints = FleetConstraints(
        platforms={"wmlce": PLATFORM.constrain(fleet, members)[host]},
        clusters={"kubernetes": cluster, "wmlce": observed or ObservedRelease(chart=CHART)},
    )
    draft = Draft()
    return draft, PLATFORM.plan_cluster(replace(fleet[host], constraints=constraints), draft)


def installed(status="deployed", **more):
    release = Release(status=status, chart=CHART.title, values=plan()[1].join.deploy.values)
    seen = {"release": release, "chart": CHART, "secret_keys": KEYS, "gputypes": LABELLED}
    return ObservedRelease(**seen | more)


def ids(draft):
    return [change.id for change in draft.changes]


def codes(draft):
    return [finding.code for finding in draft.findings]


def test_one_node_installs_the_release_on_all_gpus():
    draft, orders = plan(image="registry.example:5000/wmlce")
    assert ids(draft) == ["wmlce-secret", "wmlce-label", "wmlce-install"]
    assert orders.join.runtime_class == "nvidia"
    assert orders.join.deploy.values == {
        "license": "accept",
        "image": {"repository": "registry.example:5000/wmlce", "tag": "latest"},
        "resources": {"gpu": 4, "gputype": OWN},
        "paiDistributed": {
            "mode": True,
            "gpuPerHost": 2,
            "sshKeySecret": "sshkeys-secret",
            "sshPort": 22,
            "useHostNetwork": False,
            "useInfiniBand": False,
        },
    }
    assert ids(plan(host="gpu02")[0]) == ["wmlce-label"]
    assert plan(host="gpu02")[1].join.labels == {"gputype": OWN}
    assert plan(handler=None)[1].join.runtime_class is None


@pytest.mark.parametrize(
    ("observed", "more", "words"),
    [
        ({}, {"mode": "host-network"}, "paiDistributed.sshPort and paiDistributed.useHostNetwork"),
        ({}, {"values": {"persistence": {"enabled": True}}}, "for persistence.enabled"),
        ({"status": "failed"}, {}, "as it is failed"),
        ({"chart": Chart(name="ibm-wmlce", version="1.1.0")}, {}, "to ibm-wmlce-1.1.0"),
    ],
)
def test_an_upgrade_says_why_and_needs_consent(observed, more, words):
    (change,) = plan(installed(**observed), **more)[0].changes
    assert (change.id, change.disruption) == ("wmlce-upgrade", "restart")
    assert words in change.summary


def test_a_release_is_left_as_it_is_also_when_a_node_is_away_or_has_lost_its_gpus():
    assert ids(plan(installed())[0]) == []
    assert ids(plan(installed(), surveyed={"gpu01": {}}, away=["gpu02", "cpu01"])[0]) == []
    assert ids(plan(installed(), surveyed={"gpu01": {}, "gpu02": {"gpus": []}})[0]) == []
    shrunk = plan(installed(gputypes={"gpu01": OWN}), surveyed={"gpu01": {}})[0]
    assert (ids(shrunk), codes(shrunk)) == (["wmlce-upgrade"], [])


@pytest.mark.parametrize(
    ("gputypes", "more", "selector", "refusal"),
    [
        ({"gpu02": "v100", "far": "t4"}, {}, "v100", ""),
        ({}, {"values": {"resources": {"gputype": "a100"}}}, "a100", ""),
        ({"gpu01": "v100", "far": "v100"}, {"away": ["far"]}, "v100", ""),
        ({"gpu01": "v100", "far": "v100"}, {"values": {"resources": {"gputype": ""}}}, None, ""),
        ({"gpu01": "v100", "far": "v100"}, {}, "v100", "far could get one from outside"),
        ({"gpu01": "a100", "gpu02": "v100"}, {}, "a100", "gpu02 would get none"),
    ],
)
def test_the_pods_are_kept_to_the_inventory_by_a_label(gputypes, more, selector, refusal):
    draft, orders = plan(ObservedRelease(chart=CHART, gputypes=gputypes), **more)
    assert orders.join.deploy.values["resources"].get("gputype") == selector
    assert [refusal in each.message for each in draft.findings] == [True] * bool(refusal)
    assert orders.join.labels == ({} if "gpu01" in gputypes else {"gputype": selector})


def test_a_release_that_may_go_anywhere_is_confined_once_all_its_nodes_are_seen():
    values = installed().release.values | {"resources": {"gpu": 4, "gputype": ""}}
    loose = installed(
        release=installed().release.model_copy(update={"values": values}), gputypes={}
    )
    assert ids(plan(loose)[0]) == ["wmlce-label", "wmlce-upgrade"]
    assert ids(plan(loose, surveyed={"gpu01": {}}, away=["gpu02"])[0]) == []


def test_a_part_of_the_nodes_cannot_reshape_the_release():
    lost_one = plan(installed(), surveyed={"gpu01": {"gpus": ["20b0"]}}, away=["gpu02"])[0]
    assert codes(lost_one) == ["wmlce-gpus-differ"]
    for surveyed, away in (({"gpu01": RDMA}, ["gpu02"]), ({"gpu01": RDMA, "gpu02": {}}, [])):
        moved = plan(installed(), surveyed=surveyed, away=away, mode="infiniband")[0]
        assert codes(moved) == ["wmlce-rdma-missing"]
    assert codes(plan(installed(), mode="infiniband")[0]) == []


def test_null_drops_a_whole_section_once():
    def having(persistence):
        observed = installed()
        values = observed.release.values | {"persistence": persistence}
        return installed(release=observed.release.model_copy(update={"values": values}))

    assert ids(plan(having({"enabled": True}), values={"persistence": None})[0]) == [
        "wmlce-upgrade"
    ]
    assert ids(plan(having(None), values={"persistence": None})[0]) == []


def test_the_operators_values_are_in_no_step():
    assert "hunter2" not in repr(plan(values={"password": "hunter2"}))
    assert "hunter2" not in repr(plan(installed(), values={"password": "hunter2"}))


def test_pods_that_a_cut_run_left_without_the_runtime_get_it():
    draft, orders = plan(installed(lacks_runtime=True))
    assert ids(draft) == ["wmlce-runtime-class"]
    assert (orders.join.deploy, orders.join.runtime_class) == (None, "nvidia")


def test_removal_needs_no_licence_and_spares_a_stranger():
    draft, orders = plan(installed(), state="absent", accept_license=False)
    assert (ids(draft), orders.lead.remove) == (["wmlce-remove"], True)
    assert ids(plan(state="absent")[0]) == []
    stranger = ObservedRelease(release=Release(status="deployed", chart="postgresql-16.0.0"))
    neighbour = installed(release=installed().release.model_copy(update={"elsewhere": "team-b"}))
    for observed in (stranger, neighbour):
        for state in ("absent", "present"):
            draft = plan(observed, state=state)[0]
            assert (codes(draft), ids(draft)) == (["wmlce-release-foreign"], [])


def test_a_lost_chart_blocks_only_where_it_is_needed():
    lost = installed(chart=error("wmlce-chart-missing", "It is gone.", "Find it."))
    assert [each.severity for each in plan(lost)[0].findings] == ["warning"]
    assert [each.severity for each in plan(lost, gpus=2, host="gpu02")[0].findings] == ["error"]


def test_what_no_release_can_come_of_is_refused():
    assert codes(plan(installed("pending-upgrade"))[0]) == ["wmlce-release-busy"]
    assert codes(plan(installed("uninstalling"))[0]) == ["wmlce-release-busy"]
    assert codes(plan(installed(secret_keys=("id_rsa",)))[0]) == ["wmlce-secret-unusable"]
    assert codes(plan(gpus=3)[0]) == codes(plan(gpus=6)[0]) == ["wmlce-gpus-differ"]
    uneven = {"gpu01": {}, "gpu02": {"gpus": ["20b0"]}}
    assert "2 on gpu01 and 1 on gpu02" in plan(surveyed=uneven)[0].findings[0].message
    assert codes(plan(plain={"mig": ["7g.40gb"]})[0]) == ["wmlce-gpus-differ"]
    assert codes(plan(mode="infiniband", surveyed={"gpu01": {}})[0]) == ["wmlce-rdma-missing"]


def test_each_node_gets_the_rdma_plugin_once_and_none_beside_another():
    draft, orders = plan(host="gpu02", mode="infiniband")
    assert ids(draft) == ["wmlce-rdma-plugin", "wmlce-label"]
    (pool,) = json.loads(orders.join.objects[0]["data"]["config.json"])["configList"]
    assert (pool["resourcePrefix"], pool["resourceName"]) == ("tencent.com", "rdma")

    there = installed(plugin=orders.join.objects, with_rdma=("gpu02",))
    again = {"host": "gpu02", "mode": "infiniband", "labels": orders.join.labels}
    assert ids(plan(there, **again)[0]) == []
    assert len(plan(there, **again, rdma_resource="rdma/hca")[1].join.objects) == 2
    theirs = plan(installed(with_rdma=("gpu02",)), host="gpu02", mode="infiniband")[0]
    assert (ids(theirs), codes(theirs)) == ([], ["wmlce-rdma-theirs"])


@pytest.mark.parametrize(
    ("more", "names"),
    [
        ({}, ["kubernetes", "wmlce"]),
        ({"mode": "infiniband"}, ["kubernetes", "wmlce", "training"]),
        ({"mode": "infiniband", "plain": {"training": False}}, ["kubernetes", "wmlce"]),
        ({"mode": "infiniband", "state": "absent"}, ["wmlce"]),
    ],
)
def test_a_mode_brings_what_it_needs(more, names):
    assert [each.name for each in platforms_of(settings_of(**more))] == names


def problems(*each):
    members = {f"gpu0{n}": Member(address="", settings=s) for n, s in enumerate(each, 1)}
    return " ".join(problem.cause for problem in PLATFORM.check_members(members))


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"accept_license": False}, "does not accept it for you"),
        ({"chart": None}, "no chart"),
        ({"chart": "https://me:hunter2@charts.example/a.tgz"}, "holds a login"),
        ({"mode": "host-network", "ssh_port": 22}, "port 22"),
        ({"values": {"resources": {"gpu": 2}}}, "sets resources.gpu"),
        ({"values": {"resources": None}}, "sets resources.gpu"),
        ({"plain": {"bundle": "site.bundle"}}, "the pods' image"),
    ],
)
def test_bad_input_is_named(more, words):
    assert words in problems(settings_of(**more))
    assert "hunter2" not in problems(settings_of(**more))


def test_the_nodes_of_one_release_must_agree():
    usual, other = settings_of(), settings_of(mode="host-network")
    assert "mode differs between the nodes of one release: gpu[01,03] against gpu02" in problems(
        usual, other, usual
    )
    assert problems(usual, settings_of(mode="host-network", release="second")) == ""


@pytest.mark.parametrize(
    "more",
    [{"chart": "--post-renderer=x"}, {"release": "A b"}, {"values": "a=b"}, {"gpus": 0}],
)
def test_a_value_cannot_be_an_option_or_of_another_kind(more):
    with pytest.raises(InvalidSettings):
        settings_of(**more)


def test_a_bundle_brings_the_chart_and_the_images(tmp_path):
    given = {"chart": "ibm-wmlce", "repo_url": "https://charts.example/", "chart_version": "1.0.0"}
    settings = settings_of({"bundle": "a"}, mode="infiniband", image="wmlce:mofed", **given)
    assert PLATFORM.files(settings) == ("https://charts.example/ibm-wmlce-1.0.0.tgz",)
    assert PLATFORM.images(settings) == ("wmlce:mofed", settings.wmlce_rdma_plugin_image)

    def chart_from(name):
        opened = bundle_of_files(tmp_path / f"{name}.bundle", {name: b"the chart"})
        bundle_index = tmp_path / f"{name}.json"
        bundle_index.write_text(Checked(bundles=(opened,)).model_dump_json())
        record = Record(
            name="gpu01", mode="apply", settings=settings, bundle_index=str(bundle_index)
        )
        with chart_of(record, None, None) as path:
            return path, path.read_bytes()

    path, data = chart_from("ibm-wmlce-1.0.0.tgz")
    assert (data, path.exists()) == (b"the chart", False)
    with pytest.raises(KubectlFailed) as failed:
        chart_from("another.tgz")
    assert failed.value.finding.code == "bundle-incomplete"


HELM_2 = """#!/bin/sh
echo "$*" >>"$0.calls"
case $1 in
version) echo 'Client: v2.17.0+ga690bad'; echo 'Error: could not find tiller' >&2; exit 1 ;;
history)
    [ -s "$0.values" ] || { echo 'Error: release: "ddl-instance" not found' >&2; exit 1; }
    echo '[{"revision":1,"status":"PENDING_UPGRADE","chart":"ibm-wmlce-1.0.0"}]' ;;
status) echo '{"name":"ddl-instance","namespace":"default"}' ;;
get) cat "$0.values" ;;
install | upgrade) cat >"$0.values" ;;
esac
"""


def test_helm_2_is_called_in_its_own_form(tmp_path):
    programs = {"helm": HELM_2, "kubectl": "#!/bin/sh\necho https://cluster.example\n"}
    for name, text in programs.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    plain = {"kubernetes_kubectl": str(tmp_path / "kubectl"), "kubernetes_kubeconfig": "/config"}
    helm = Helm.of(settings_of(plain, helm=str(tmp_path / "helm")))
    assert helm.release() is None
    helm.deploy("/chart", {"license": "accept"}, exists=False)
    found = Release(status="pending-upgrade", chart=CHART.title, values={"license": "accept"})
    assert helm.release() == found
    helm.deploy("/chart", {}, exists=True)
    helm.remove()
    calls = (tmp_path / "helm.calls").read_text().splitlines()
    assert [each for each in calls if not each.startswith(("version", "history", "status"))] == [
        "install --name ddl-instance /chart --namespace=default --values=- --kubeconfig=/config",
        "get values ddl-instance --kubeconfig=/config",
        "upgrade ddl-instance /chart --namespace=default --values=- --kubeconfig=/config",
        "delete ddl-instance --purge --kubeconfig=/config",
    ]


@pytest.mark.parametrize(
    ("status", "printed", "words"),
    [
        (0, "total images/sec: 2284.62\n", "trains at 2284.62 images/s on 2 pods"),
        (0, "total images/sec: 0.00\n", "reported no images/sec"),
        (1, "total images/sec: 12.5\nNCCL WARN timeout\n", "status 1 in the pod ddl-0: total"),
    ],
)
def test_only_a_finished_benchmark_gives_a_figure(status, printed, words):
    done = subprocess.CompletedProcess((), status, printed, "bash: no job control in this shell\n")
    assert words in wmlce.result(done, "ddl-0", 2, "tcp").message


def test_an_interfaces_name_cannot_be_code():
    assert "NCCL_SOCKET_IFNAME=eno1,ib0" in benchmark_command("host-network", ("eno1", "ib0"), 9)[5]
    assert "reboot" not in " ".join(benchmark_command("host-network", ("a;reboot",), 9))
