"""A new node takes the driver of its peers, though --limit leave them out."""

from provisioner.outcome import State, error
from provisioner.settings.validate import validate
from provisioner.stages import on_node, peers
from provisioner.stages import plan as stages
from provisioner.stages.outcomes import end
from tests.unit import nodes
from tests.unit.pipeline import answer_question

HOSTS = ["cpu1", "cpu2", "old1", "old2", "old3", "old4", "new"]
GROUPS = {"all": HOSTS, "cpu": HOSTS[:2], "gpu": HOSTS[2:]}


def chosen(store, node="bare", **settings):
    stages.prepare(store, {"new": validate(nodes.TRUST_THE_KEY | settings)}, "plan", None)
    store.save(on_node.survey(store.load("new"), lambda *_: nodes.survey(node)))
    return peers.prepare(store, lambda _: validate({}), GROUPS)


def survey(store, *names, **collected):
    others = peers.peer_store(store)
    for name in names:
        raw = nodes.survey("converged", collected)
        others.save(on_node.survey(others.load(name), lambda *_, raw=raw: raw))


def planned(store):
    rehearsals = 0
    while stages.plan(store, rehearsals, limited=True):
        rehearsals += 1
        answer = answer_question(store.load("new"), {}, nodes.survey("bare"))
        store.save(on_node.resolve_packages(store.load("new"), lambda *_, answer=answer: answer))
    outcome = store.load("new").outcome
    return outcome.driver.wanted, [f.code for f in outcome.findings if f.severity != "info"]


def test_hosts_of_its_own_groups_are_tried_first_and_only_until_three_peers_are_found(store):
    assert chosen(store) == ["old1", "cpu1", "old2", "cpu2", "old3", "old4"]
    survey(store, "old1", "old2")
    survey(store, "cpu1", gpus=[])
    assert not peers.has_enough(store)
    survey(store, "old3")
    assert peers.has_enough(store)
    assert planned(store) == ("595.71.05", [])
    assert [each.name for each in store] == ["new"]


def test_a_node_whose_peers_could_not_be_seen_says_so(store):
    chosen(store)
    others = peers.peer_store(store)
    for each in list(others):
        others.save(end(each, State.UNREACHABLE, error("node-unreachable", "", "")))
    wanted, codes = planned(store)
    assert (wanted != "595.71.05", codes) == (True, ["peers-unseen"])


def test_the_first_of_its_kind_is_not_warned(store):
    survey(store, *chosen(store), gpus=[])
    assert planned(store)[1] == []


def test_nothing_outside_the_limit_is_touched_where_the_version_is_settled(store):
    assert chosen(store, "converged") == []
    assert chosen(store, provision_driver_version="595.91.07") == []
