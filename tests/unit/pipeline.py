"""Take cases through the stages as playbooks/stages/plan.yml does, without Ansible."""

from provisioner.settings.validate import validate
from provisioner.stages import fleet, visits
from tests.unit import fake_dnf, nodes


def answer_question(record, case, survey):
    question = record.plan.question.model_dump()
    if record.node().system.manager == "dnf":
        return fake_dnf.rehearsal(question, case.get("dnf"))
    return nodes.rehearsal(question, survey["packages"]["stdout"], case.get("apt"))


def plan_cases(store, cases, mode="plan", shown=None):
    """`cases` is by node name."""
    settings = {
        name: validate(nodes.TRUST_THE_KEY | case.get("settings", {}))
        for name, case in cases.items()
    }
    surveys = {
        name: nodes.survey(case.get("node", "bare"), case.get("collected"))
        for name, case in cases.items()
    }
    fleet.prepare(store, settings, mode, shown)
    for name in cases:
        store.save(visits.survey(store.load(name), lambda *_, name=name: surveys[name]))
    rehearsals = 0
    while fleet.plan(store, rehearsals, limited=False):
        rehearsals += 1
        for record in [record for record in store if record.plan and record.plan.question]:
            answer = answer_question(record, cases[record.name], surveys[record.name])
            store.save(visits.rehearse(record, lambda *_, answer=answer: answer))
    return rehearsals
