"""Take cases through the stages as playbooks/stages/plan.yml does, without Ansible."""

from provisioner.settings.validate import validate
from provisioner.stages import on_node
from provisioner.stages import plan as stages
from provisioner.stages.state import NodePhase
from tests.unit import fake_dnf, nodes


def answer_question(record, case, survey):
    question = record.plan.request.model_dump()
    if record.node().system.manager == "dnf":
        return fake_dnf.rehearsal(question, case.get("dnf"))
    assert record.node().system.manager == "apt", "give the new manager a stand-in here"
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
    stages.prepare(store, settings, mode, shown)
    for name in cases:
        store.save(on_node.survey(store.load(name), lambda *_, name=name: surveys[name]))
    dry_runs = 0
    while stages.plan(store, dry_runs, limited=False):
        dry_runs += 1
        for record in [record for record in store if record.plan and record.plan.request]:
            answer = answer_question(record, cases[record.name], surveys[record.name])
            store.save(on_node.resolve_packages(record, lambda *_, answer=answer: answer))
    return dry_runs


def module_of(function):
    """The last part of the name of a node function's module."""
    return function.__module__.rpartition(".")[2]


def restarted(record):
    """As if its run had not ended with the plan."""
    return record.model_copy(update={"phases": (NodePhase.ACTIVE,)})
