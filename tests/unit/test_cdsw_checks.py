"""What the checks make of CDSW's answers."""

import pytest

from provisioner.errors import ParseError
from provisioner.node.containers import runs
from provisioner.node.platforms.cdsw import without_secrets
from provisioner.platforms.cdsw import apply as cdsw
from provisioner.platforms.cdsw.apply import STAGE
from provisioner.platforms.cdsw.facts import parse_status, parse_workbench
from provisioner.stages.state import Record
from provisioner.survey.raw import Survey, shaped
from provisioner.survey.sections import Command
from tests.unit import nodes
from tests.unit.cdsw_nodes import BEGUN, INSTALL, OLD, PARCEL, master, plan, take_turn, worker
from tests.unit.pipeline import module_of

NO_TABLE = "Failed to connect\nCloudera Data Science Workbench is not ready yet"


def status(gpus=2, ready=True, verdict="ready!"):
    rows = ["|  NAME | STATUS | GPU | STATEFUL |", "-----", "| cpu.example | True | 0 | True |"]
    rows += [f"| converged | {ready} | {gpus} | False |"] * (gpus is not None)
    rows += ["| NAME | READY | STATUS | ROLE |", "| converged | 1/1 | Running | web |"]
    return "\n".join([*rows, f"Cloudera Data Science Workbench is {verdict}"])


def checked(store, name, said, surveys=None, inside=1):
    surveys = surveys or {"m": master(), "w": worker()}
    plan(store, surveys, mode="verify")
    take_turn(store, surveys)

    def call(function, arguments, limit):
        if module_of(function) == "cdsw":
            return {"stdout": said}
        assert "--device=/dev/nvidia1" in arguments["tests"]["cdsw"]
        listing = "".join(f"GPU {n}: A100 (UUID: {nodes.uuid(n)})\n" for n in range(inside))
        return {"pull": {}, "tests": {"cdsw": {"stdout": listing}}}

    return [finding.code for finding in STAGE.check(store.load(name), call)]


@pytest.mark.parametrize(
    ("said", "of_master", "of_worker"),
    [
        (status(), [], []),
        (status(gpus=1), ["cdsw-gpus-differ"], ["cdsw-gpus-differ"]),
        (status(gpus="None"), ["cdsw-gpus-differ"], ["cdsw-gpus-differ"]),
        (status(gpus=None), ["cdsw-node-not-ready"], ["cdsw-node-not-ready"]),
        (status(ready=False), ["cdsw-node-not-ready"], ["cdsw-node-not-ready"]),
        (status(verdict="not ready yet"), ["cdsw-not-ready"], []),
        (NO_TABLE, ["cdsw-not-ready"], []),
    ],
    ids=range(7),
)
def test_the_status_must_show_each_nodes_gpus(store, said, of_master, of_worker):
    assert (checked(store, "m", said), checked(store, "w", said)) == (of_master, of_worker)


@pytest.mark.parametrize(
    ("install", "code"),
    [
        ({}, "cdsw-not-ready"),
        ({"kubelet_started": None}, "cdsw-not-running"),
        ({"journal": BEGUN}, "cdsw-config-not-in-effect"),
        ({"config_changed": 300} | PARCEL, "cdsw-manager-restart"),
    ],
)
def test_a_worker_that_nobody_vouches_for_is_not_called_well(store, install, code):
    assert checked(store, "w", NO_TABLE, {"m": None, "w": worker(**install)}) == [code]


@pytest.mark.parametrize("inside", [0, 2])
def test_the_container_with_one_device_must_see_one_gpu(store, inside):
    assert checked(store, "w", status(), inside=inside) == ["cdsw-volume-broken"]


def test_after_a_change_the_check_waits_for_cdsw(store, monkeypatch):
    monkeypatch.setattr(cdsw, "POLL_SECONDS", 0)
    plan(store, {"m": master(), "w": worker(OLD)}, mode="apply", approve=True)
    take_turn(store, {"m": master(), "w": worker()})
    answers = [status(), status(gpus=0), NO_TABLE]
    assert list(STAGE.check(store.load("m"), lambda *_: {"stdout": answers.pop()})) == []
    assert answers == []


def test_a_status_that_failed_is_not_ready_whatever_it_printed():
    assert not parse_status(Command(status=1, stdout=status())).ready


@pytest.mark.parametrize("lost", INSTALL)
def test_lost_evidence_is_refused(lost):
    survey = nodes.survey("converged", {"platforms": worker()["platforms"]})
    del survey["platforms"]["cdsw"]["install"][lost]
    with pytest.raises(ParseError):
        parse_workbench(shaped(Survey, survey))


def test_no_token_leaves_the_node():
    said = (
        "--token Old-Style.Sesame99, bad half Sesame99, made abc123.0123456789abcdef on a.example"
    )
    config = {"KUBE_TOKEN": "Old-Style.Sesame99", "DOMAIN": "a.example"}
    assert (
        without_secrets(said, config) == "--token HIDDEN, bad half HIDDEN, made HIDDEN on a.example"
    )


def test_the_container_pulls_nothing_where_the_test_image_may_not_be_pulled(store):
    surveys = {"m": master(), "w": worker()}
    plan(store, surveys, mode="verify")
    take_turn(store, surveys)
    record = store.load("w").model_dump()
    record["plan"]["steps"]["verify"]["engine"]["pulls"] = False  # as a bundle has it

    def call(function, arguments, limit):
        if module_of(function) == "cdsw":
            return {"stdout": status()}
        return runs.after_pull(runs.obtain(None, arguments["pulls"], pytest.fail), {}, pytest.fail)

    (finding,) = STAGE.check(Record.model_validate(record), call)
    assert "asks no registry" in finding.message
