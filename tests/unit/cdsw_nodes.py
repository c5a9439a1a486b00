"""The surveys of a running CDSW deployment, and their way through the stages."""

from provisioner.node.platforms.cdsw import CONFIG, VOLUMES
from provisioner.planning.platforms import Member
from provisioner.settings.validate import validate
from provisioner.stages import cluster, on_node, peers
from provisioner.stages import plan as stages
from provisioner.stages.plan import DRY_RUNS
from tests.unit import nodes

HAVE, OLD, MASTER_IP = "595.71.05", "580.126.09", "192.0.2.10"
BEGUN, DONE = ('{"format": 1, "restart": "' + word + '"}' for word in ("begun", "done"))
INSTALL = {
    "program": "/usr/bin/cdsw",
    "version": {"stdout": "CDSW Version: [1.10.5:0000000]"},
    "addresses": [],
    "master_ip": MASTER_IP,
    "gpu_devices": ["/dev/nvidia1"],
    "config_changed": 100,
    "kubelet_started": 200,
    "journal": None,
    "journal_changed": None,
}
PARCEL = {"program": "/opt/cloudera/parcels/CDSW-1.10.5/scripts/cdsw"}


def worker(config=HAVE, node="converged", collected=None, cuda=(HAVE,), **install):
    text = f"NVIDIA_GPU_ENABLE=true\nNVIDIA_LIBRARY_PATH={VOLUMES}/{config}/"
    parts = ("bin/nvidia-smi", "lib64/libnvidia-ml.so.1")
    seen = {
        "files": {CONFIG: text},
        "paths": {f"{VOLUMES}/{HAVE}/{part}": 1 for part in parts},
        "processes": ["kubelet"] if (INSTALL | install)["kubelet_started"] else [],
    }
    own = {"cuda_volumes": cuda, "install": INSTALL | {"hostname": node} | install}
    return nodes.survey(node, seen | (collected or {})) | {"platforms": {"cdsw": own}}


def master(config=HAVE, **install):
    return worker(config, "cpu", **{"addresses": [MASTER_IP]} | install)


def plan(store, surveys, outside=(), mode="plan", **settings):
    """A survey of None stands for a node that did not answer."""
    given = {"platforms": ["cdsw"]} | settings
    each = validate({f"provision_{name}": value for name, value in given.items()})
    members = {n: Member(address=n, settings=each, in_run=n not in outside) for n in surveys}
    stages.prepare(store, {name: each for name in surveys if name not in outside}, mode, None)
    store.members = members
    assert peers.prepare_outside(store, members) == list(outside)
    for name, survey in surveys.items():
        where = peers.outside_store(store) if name in outside else store
        record = where.load(name)
        where.save(on_node.survey(record, lambda *_, s=survey: s) if survey else record.finish())
    stages.plan(store, DRY_RUNS, bool(outside))
    return summary(store)


def summary(store):
    return {
        each.name: [c.id for c in each.outcome.changes]
        + [f.code for f in each.outcome.findings if f.severity != "info"]
        for each in store
        if each.outcome
    }


def take_turn(store, surveys):
    """As once these nodes have been verified, and the others have failed."""
    for record in list(store):
        if survey := surveys.get(record.name):
            record = on_node.survey_again(record, lambda *_, s=survey: s).pass_verification()
        store.save(record if survey else record.finish())
    cluster.plan(store)
    return {
        each.name: {phase: s["cdsw"]["verbs"] for phase, s in each.cluster_steps.items() if s}
        for each in store
    }
