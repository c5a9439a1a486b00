"""No answer from a node, however cut short or garbled, crashes a stage or passes for healthy."""

import copy
import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from provisioner.errors import ParseError
from provisioner.settings.validate import validate
from provisioner.stages import on_node, script
from provisioner.stages import plan as stages
from provisioner.stages.remote_call import RemoteError
from tests.unit import nodes, smi_xml
from tests.unit.pipeline import answer_question, plan_cases

# Every planning case is a starting point, so each parser meets what it really reads.
CASES = [c for path in sorted(nodes.CASES.glob("*.yml")) for c in yaml.safe_load(path.read_text())]
REFUSED = (ParseError, RemoteError)
LOST = object()
many = settings(deadline=None, suppress_health_check=list(HealthCheck))

noise = st.text(max_size=6) | st.sampled_from(
    [
        "\n",
        "\t",
        " ",
        "-",
        ":",
        "=",
        "/",
        ".",
        "²",
        "٣",
        "-1",
        "9" * 5000,
        "[",
        "<",
        '"',
        "\0",
        "N/A",
    ]
)
junk = st.sampled_from([LOST, None, "", [], {}, 0, -1, 1, 127, True, 1e300, [""], {"": ""}])


def places(document, path=()):
    if isinstance(document, dict | list):
        for key in document if isinstance(document, dict) else range(len(document)):
            yield (*path, key)
            yield from places(document[key], (*path, key))


def holder_of(document, path):
    for key in path[:-1]:
        document = document[key]
    return document


def replaced(document, path, value):
    document = copy.deepcopy(document)
    if value is LOST:
        del holder_of(document, path)[path[-1]]
    else:
        holder_of(document, path)[path[-1]] = copy.deepcopy(value)
    return document


@st.composite
def garbled_text(draw, text):
    start = draw(st.integers(0, len(text)))
    end = draw(st.just(len(text)) | st.integers(start, min(start + 9, len(text))))
    return text[:start] + draw(noise) + text[end:]


@st.composite
def garbled(draw, document):
    """Mostly in ways that keep its shape, since the others are refused at once."""
    document = json.loads(json.dumps(document))
    for _ in range(draw(st.integers(1, 3))):
        paths = list(places(document))
        texts = [path for path in paths if isinstance(holder_of(document, path)[path[-1]], str)]
        names = [path for path in paths if len(path) > 1 and "/" in str(path[-1])]
        way = draw(st.integers(0, 5))
        if way < 4 and texts:
            path = draw(st.sampled_from(texts))
            text = draw(garbled_text(holder_of(document, path)[path[-1]]))
            document = replaced(document, path, text)
        elif way == 4 and names:
            path = draw(st.sampled_from(names))
            holder = holder_of(document, path)
            holder[draw(garbled_text(path[-1]))] = holder.pop(path[-1])
        elif paths:
            document = replaced(document, draw(st.sampled_from(paths)), draw(junk))
    return document


def carry_through(store, case, survey, resolve_packages):
    """The record after planning, or None if an answer was refused."""
    chosen = validate(nodes.TRUST_THE_KEY | case.get("settings", {}))
    stages.prepare(store, {"gpu01": chosen}, case.get("mode", "plan"), None)
    try:
        store.save(on_node.survey(store.load("gpu01"), lambda *_: survey))
        rehearsals = 0
        while stages.plan(store, rehearsals, limited=False):
            rehearsals += 1
            record = store.load("gpu01")
            store.save(
                on_node.resolve_packages(record, lambda *_, record=record: resolve_packages(record))
            )
    except REFUSED:
        return None
    return store.load("gpu01")


def survey_of(case):
    return nodes.survey(case.get("node", "bare"), case.get("collected"))


def assert_the_evidence_is_there(record):
    facts = record.facts
    if record.outcome.state == "ok" and facts.gpus and not record.outcome.findings:
        assert facts.driver.loaded
        assert facts.smi.status == 0
        assert {gpu.address for gpu in facts.gpus} <= {gpu.address for gpu in facts.smi_gpus}
        assert all(gpu.uuid and not gpu.errors for gpu in facts.smi_gpus)


@many
@given(st.sampled_from(CASES), st.data())
def test_a_garbled_survey_is_refused_or_planned(store, case, data):
    whole = survey_of(case)
    survey = data.draw(garbled(whole))
    record = carry_through(store, case, survey, lambda each: answer_question(each, case, whole))
    if record:
        assert_the_evidence_is_there(record)


@many
@given(st.sampled_from([case for case in CASES if case.get("node") != "converged"]), st.data())
def test_a_garbled_rehearsal_never_makes_a_bare_node_ok(store, case, data):
    survey = survey_of(case)
    record = carry_through(
        store, case, survey, lambda each: data.draw(garbled(answer_question(each, case, survey)))
    )
    if record and record.facts.gpus and not record.facts.driver.loaded:
        assert record.outcome.state != "ok" or record.mode == "verify"


LISTING = "".join(f"GPU {n}: NVIDIA A100 (UUID: {nodes.uuid(n)})\n" for n in (0, 1))
RAN = {"status": 0, "stdout": LISTING}
VERIFIED = {
    "survey": nodes.survey("converged", {"health": {"exercised": True}}),
    "exercise": smi_xml.exercise(0, 1),
    "containers": {"pull": {}, "tests": {"runtime": RAN, "gpus": dict(RAN), "cdi": dict(RAN)}},
}
VERIFIED["survey"]["smi"]["status"] = 0
EVIDENCE = [
    *(path for path in places(VERIFIED) if path[0] != "survey" and "pull" not in path),
    *(path for path in places(VERIFIED) if path[:2] in (("survey", "smi"), ("survey", "pci"))),
    ("survey", "files", "/proc/driver/nvidia/version"),
    ("survey", "paths", "/dev/nvidia-uvm"),
    ("survey", "health"),
    ("survey", "health", "exercised"),
]


def verified(store, mode, answer):
    plan_cases(store, {"gpu01": {"node": "converged"}}, mode)
    try:
        return on_node.verify(store.load("gpu01"), lambda *_: answer).outcome.state
    except REFUSED:
        return "refused"


@pytest.mark.parametrize("mode", ["apply", "verify"])
def test_a_node_is_not_ok_once_any_evidence_is_lost(store, mode):
    assert verified(store, mode, VERIFIED) == "ok"
    # A GPU needs no driver link to be counted, and a status is 0 unless the node says otherwise.
    needed = [path for path in EVIDENCE if path[-1] not in ("driver", "status")]
    passed = [
        (path, value)
        for path in needed
        for value in (LOST, None, "")
        if verified(store, mode, replaced(VERIFIED, path, value)) == "ok"
    ]
    assert passed == []


@many
@given(st.sampled_from([path for path in EVIDENCE if path[-1] == "stdout"]), st.floats(0, 0.98))
def test_a_node_is_not_ok_once_any_evidence_is_cut_short(store, path, kept):
    text = holder_of(VERIFIED, path)[path[-1]].strip()
    answer = replaced(VERIFIED, path, text[: int(len(text) * kept)])
    assert verified(store, "apply", answer) != "ok"


@many
@given(st.sampled_from(["apply", "verify"]), garbled(VERIFIED))
def test_a_garbled_verification_ends_in_a_verdict_or_a_refusal(store, mode, answer):
    assert verified(store, mode, answer) in ("ok", "failed", "reboot-needed", "refused")


@given(st.floats(0, 0.999))
def test_an_answer_that_is_cut_anywhere_is_refused(kept):
    printed = f"Welcome\n{script.MARKER}{json.dumps(VERIFIED)}"
    with pytest.raises(ParseError):
        script.answer(printed[: int(len(printed) * kept)])
