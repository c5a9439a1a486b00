"""The visits to a node: survey, rehearsal, verification, and a look at what failed."""

import time
from dataclasses import replace
from pathlib import Path

from provisioner.node import docker, rehearsal
from provisioner.outcome import State, error
from provisioner.planning import from_bundle
from provisioner.planning.cluster import attending
from provisioner.planning.images import image_names
from provisioner.planning.model import Offers
from provisioner.planning.platforms import platform, platforms_of
from provisioner.planning.steps.gpus import patience
from provisioner.settings.model import Settings
from provisioner.stages import points, verification
from provisioner.stages.call import Call as Call
from provisioner.stages.call import VisitFailed as VisitFailed
from provisioner.stages.delivery import enclosed
from provisioner.stages.explain import explain as explain
from provisioner.stages.store import Record
from provisioner.stages.verdict import verdict
from provisioner.survey.facts import Facts, parse_survey
from provisioner.survey.raw import RawRehearsal, Survey, Verification, shaped
from provisioner.survey.rehearsal import parse_rehearsal

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def survey(record: Record, call: Call) -> Record:
    return points.with_way_back(surveyed(record, raw_survey(record, call)), call)


def raw_survey(record: Record, call: Call) -> Survey:
    settings, limit = record.settings, record.settings.survey_timeout
    arguments = {
        "patience": patience(limit),
        "image": settings.test_image,
        "engine": settings.engine,
        "now": time.time(),
        **({"images": image_names(settings)} if record.bundle else {}),
        **_platform_arguments(settings),
    }
    return shaped(Survey, call("collector", "survey", arguments, limit))


def surveyed(record: Record, raw: Survey) -> Record:
    if raw.uid != 0:
        finding = error(
            "not-root",
            "The login user is not root, and did not become root.",
            "Log in as root, or install sudo, allow it for this user and leave ansible_become on.",
        )
        raise VisitFailed(State.BLOCKED, finding)
    return record.changed(facts=facts_of(raw, record.settings), python=raw.python)


def rehearse(record: Record, call: Call) -> Record:
    question = record.plan.question if record.plan else None
    assert question is not None
    system = record.node().system
    assert system is not None
    limit = record.settings.survey_timeout + rehearsal.UPDATE_DEADLINE * (
        2 + len(question.commands)
    )
    arguments = question.model_dump() | {"index": enclosed(record, question.index)}
    arguments |= {"kept": record.lists} if record.lists else {}
    raw = shaped(RawRehearsal, call("rehearsal", "rehearse", arguments, limit))
    answer = parse_rehearsal(raw, system.manager)
    if record.bundle:
        answer = answer.model_copy(
            update={"offers": from_bundle.offers(record.node(), question.query)}
        )
    return record.changed(offers=Offers(question=question, answer=answer))


def verify(record: Record, call: Call) -> Record:
    step = record.consent.steps.verify
    assert step is not None
    node = record.node()
    if record.mode == "verify" and node.facts.smi and node.facts.smi.status is None:
        # nvidia-smi has just hung. Starting it again would only cost another deadline.
        hung = record.changed(outcome=verdict(record, node, None), final=True)
        return verification.remember(hung, node.facts, call)
    tests = {} if record.consent.ends else step.tests
    limit = record.settings.survey_timeout
    if tests:
        limit += docker.PULL_DEADLINE + len(tests) * docker.CONTAINER_DEADLINE
    gpus = None if record.consent.ends else step.gpus
    if gpus:
        limit += gpus.deadline(len(node.facts.gpus))
    arguments = step.model_dump() | {
        "tests": tests,
        "gpus": gpus and gpus.model_dump(),
        "patience": patience(record.settings.survey_timeout),
        # nvidia-smi loads a module that is not loaded, which a withheld reboot must not bring.
        "may_load": not record.consent.ends and record.settings.gpu_count != 0,
        **_platform_arguments(record.settings),
    }
    raw = shaped(Verification, call("collector", "verify", arguments, limit))
    seen = raw.survey.model_copy(update={"clock_offset": node.facts.clock_offset})
    after = replace(node, facts=facts_of(seen, record.settings), offers=None)
    if way := node.facts.way_back:
        after = points.look(record.changed(facts=after.facts), call, way.point, True).node()
    outcome = verdict(record, after, raw.containers, raw.exercise)
    record = record.changed(outcome=outcome)
    goes_on = outcome.state in (State.OK, State.CHANGED) and attending(after) and not way
    if goes_on and not verification.still_fails(record, after.facts):
        return record.changed(facts=after.facts, offers=None, verified=True)
    return verification.remember(record.changed(final=True), after.facts, call)


def _platform_arguments(settings: Settings) -> dict[str, object]:
    asked = {each.name: each.survey(settings) for each in platforms_of(settings)}
    asked = {name: arguments for name, arguments in asked.items() if arguments is not None}
    return {"platforms": asked} if asked else {}


def facts_of(raw: Survey, settings: Settings) -> Facts:
    facts = parse_survey(raw, BOOT_ID.read_text().strip() if BOOT_ID.exists() else None)
    activity = facts.activity.without(settings.background_services)
    facts = facts.model_copy(update={"activity": activity})
    own = {
        each.name: each.parse(raw.platforms[each.name]).model_dump(mode="json")
        for each in platforms_of(settings)
        if each.name in raw.platforms
    }
    facts = facts.model_copy(update={"platforms": own}) if own else facts
    for name in own:
        facts = platform(name).revise(facts)
    return facts
