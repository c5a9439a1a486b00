"""A cluster's files can have a line for each node, and each node has a copy of them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provisioner.errors import ParseError
from provisioner.node.platforms.slurm import by_file
from provisioner.planning.model import FleetConstraints
from provisioner.planning.platforms import plan_cluster, platform_constraints
from provisioner.platforms.slurm import conf
from provisioner.platforms.slurm.apply import change
from provisioner.platforms.slurm.facts import parse_slurm
from provisioner.settings.validate import validate
from provisioner.stages import on_node
from provisioner.stages.state import Record
from tests.unit import nodes
from tests.unit.cost import calls
from tests.unit.slurm_hosts import RIGHT, host, in_cluster_part, planned, tree

WRONG = "Name=gpu Type=a100 File=/dev/nvidia7"
LINE, RANGE = "NodeName={name} CPUs=8", "NodeName=n[1-{count}] NodeAddr=10.0.0.[1-{count}]"
GRES = " Gres=gpu:a100:2"
# slurm.conf and gres.conf. A line with {name} is there for each node, and {own} is the host's.
CLUSTERS = {
    "right, by line": (LINE + GRES, "NodeName={name} " + RIGHT),
    "new, by line": (LINE, ""),
    "new, by range": (RANGE, ""),
    "wrong, by line": (LINE + GRES, "NodeName={name} " + WRONG),
    "wrong for a range": (RANGE + GRES, "NodeName=n[1-{count}] " + WRONG),
    "wrong for all": (LINE + GRES, WRONG),
    "wrong in each own gres.conf": (LINE, WRONG + " Cores={own}"),
}


def text(line, count, own=0):
    names = [f"n{number}" for number in range(1, count + 1)] if "{name}" in line else [""]
    return "".join(line.format(name=name, count=count, own=own) + "\n" for name in names)


def collected(name, slurm, gres):
    told = host(name, slurm, gres)["collected"]["platforms"]["slurm"]
    return told | {file: by_file(told[file]) for file in ("slurm", "gres")}


@pytest.fixture(scope="module")
def record():
    settings = validate({"provision_platforms": ["slurm"]})
    survey = nodes.survey("converged", {})
    return on_node.survey(Record(name="n", mode="plan", settings=settings), lambda *_: survey)


def planning(record, count, slurm, gres):
    """The work of Slurm's part of a plan, from what the hosts answer. Also the last one's plan."""
    names = ["head", *(f"n{number}" for number in range(1, count + 1))]
    told = {
        name: collected(name, text(slurm, count), text(gres, count, own))
        for own, name in enumerate(names)
    }
    plans = []

    def plan():
        records = {}
        for name in names:
            own = {"platforms": {"slurm": parse_slurm(told[name]).model_dump(mode="json")}}
            own |= {"pci": (), "smi": None} if name == "head" else {}
            records[name] = record.changed(facts=record.facts.model_copy(update=own))
        constraints = platform_constraints(
            {name: each.node() for name, each in records.items()}, None
        )
        for name, each in records.items():
            plans.append(
                plan_cluster(
                    each.changed(constraints=FleetConstraints(platforms=constraints[name])).node()
                )
            )

    return calls(plan), plans[-1]


@pytest.mark.parametrize("kind", CLUSTERS)
def test_a_node_costs_the_same_in_a_larger_cluster(record, kind):
    planning(record, 2, *CLUSTERS[kind])  # what is done once in a process
    (small, _), (large, plan) = (planning(record, count, *CLUSTERS[kind]) for count in (10, 50))
    assert large < 5.1 * small
    assert not plan.findings
    assert bool(plan.changes) is not kind.startswith("right")


def test_the_records_of_a_run_share_the_files_and_the_edits(store):
    hosts = {name: host(name, text(LINE, 2)) for name in ("head", "n1", "n2")}
    records = planned(store, **hosts)
    own = [records[name] for name in ("n1", "n2")]
    first, second = (each.facts.platforms["slurm"]["slurm"]["parts"][0][1] for each in own)
    assert first is second
    first, second = (each.constraints.platforms["slurm"]["edits"]["packed"][0] for each in own)
    assert first is second


def test_each_operation_gives_the_host_the_edits_written_out(store):
    hosts = {name: host(name, text(LINE, 1), RIGHT) for name in ("head", "n1")}
    records, sent = in_cluster_part(store, hosts, hosts, hosts), {}

    def note(_, arguments, __):
        sent[arguments["operation"]] = arguments["step"]

    for name, operation in (("n1", "trial"), ("head", "control"), ("n1", "join")):
        change(records[name], operation, (), note)
    line = "NodeName=n1 CPUs=8"
    edits = [{"file": "slurm.conf", "old": line, "new": [line + GRES]}]
    assert [sent["trial"]["trial"], sent["control"]["edits"], sent["join"]["edits"]] == [edits] * 3


def test_a_host_makes_an_edit_for_each_node_in_one_pass():
    def editing(count):
        files, lines = tree(text(LINE, count), ""), text(LINE, count).splitlines()
        edits = [{"file": "slurm.conf", "old": line, "new": [line + GRES]} for line in lines]
        work = calls(lambda: files.edit(edits))
        assert files.text("slurm.conf") == text(LINE + GRES, count)
        return work

    editing(1)  # the first call also compiles the patterns
    assert editing(50) < 5.1 * editing(10)


NAMES = st.lists(st.from_regex(r"n?(0?[89]|1[01]|0?99|100)|n|a", fullmatch=True), max_size=9)


@given(NAMES, NAMES, st.integers(0, 9), st.integers(0, 9))
def test_a_part_of_a_host_list_has_those_names(names, leaving, start, end):
    whole, end = conf.HostList(names), min(end, len(names))
    assert list(conf.expand(whole.part(start, end))) == names[start:end]
    rest = [name for name in names if name not in leaving]
    assert list(conf.expand(whole.without(set(leaving)))) == rest


@pytest.mark.parametrize(
    "hostlist", ["n[1-9]" * 9999, "n" * 9999 + "[1-100000]", "n[1-70000]," * 9999], ids=len
)
def test_a_host_list_is_refused_before_it_is_counted_out(hostlist):
    with pytest.raises(ParseError):
        conf.expand(hostlist)
