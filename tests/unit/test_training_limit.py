"""NCCL's network is not guessed for a node whose peers --limit leaves out."""

from dataclasses import replace

import pytest

from provisioner.planning.model import Draft, FleetConstraints
from provisioner.planning.platforms import Member
from provisioner.platforms.training.plan import PLATFORM
from tests.unit.pipeline import plan_cases

ADDRESSES = (
    "2: eno1 inet 192.0.2.7/24 scope global eno1\n3: ib0 inet 198.51.100.7/24 scope global ib0\n"
)


@pytest.mark.parametrize(
    ("in_run", "given", "severities"),
    [
        (False, {}, ["error"]),
        (True, {}, ["warning"]),
        (False, {"provision_training_interface": "ib0"}, []),
    ],
)
def test_a_choice_between_networks_needs_the_peers(store, in_run, given, severities):
    collected = {
        "platforms": {"training": {"packages": {"status": 1}, "nccl": []}},
        "fabric": {"addresses": {"stdout": ADDRESSES}},
    }
    settings = {"provision_training": True} | given
    plan_cases(store, {"a": {"node": "converged", "collected": collected, "settings": settings}})
    node, draft = store.load("a").node(), Draft()
    members = {
        "a": Member(address="a", settings=node.settings),
        "b": Member(address="b", settings=node.settings, in_run=in_run),
    }
    constraints = FleetConstraints(
        platforms={"training": PLATFORM.constrain({"a": node}, members)["a"]}
    )
    PLATFORM.plan_node(replace(node, constraints=constraints), None, draft)
    assert [f.severity for f in draft.findings if f.code == "nccl-networks-differ"] == severities
