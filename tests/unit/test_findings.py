"""Every code has a troubleshooting entry, and every known way of failing has its cases."""

import ast
import re

import pytest
import yaml

from provisioner.catalog.troubleshooting import load_subjects
from tests.command import ROOT
from tests.unit.nodes import CASES

KINDS = (CASES / "kinds.txt").read_text().split()
ALL_CASES = [case for path in CASES.glob("*.yml") for case in yaml.safe_load(path.read_text())]
DOCUMENTED = [code for subject in load_subjects() for code in subject.entries]
SOURCE = [ast.parse(path.read_text()) for path in (ROOT / "provisioner").rglob("*.py")]


def strings(tree):
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


def raised():
    """The literal first arguments of error(), warning(), info() and repair()."""
    for call in (node for tree in SOURCE for node in ast.walk(tree) if isinstance(node, ast.Call)):
        makes = re.search(r"(?<!parser\.)\b(error|warning|info|repair)\)?$", ast.unparse(call.func))
        if makes and call.args:
            code = call.args[0]
            for each in (code.body, code.orelse) if isinstance(code, ast.IfExp) else (code,):
                yield from [each.value] if isinstance(each, ast.Constant) else []


def test_each_code_has_one_entry():
    assert len(DOCUMENTED) == len(set(DOCUMENTED))
    assert {*raised(), *KINDS} - set(DOCUMENTED) == set()


def test_each_entry_is_of_a_code_that_the_source_has():
    assert set(DOCUMENTED) - set().union(*map(strings, SOURCE)) == set()


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_has_a_case_where_it_fires_and_a_healthy_look_alike(kind):
    def cases_with(*keys):
        return [case for case in ALL_CASES if any(kind in case.get(key, []) for key in keys)]

    assert cases_with("findings", "repairs", "notes")
    assert cases_with("quiet")


def test_the_kinds_include_those_of_the_catalogue():
    catalogue = ROOT.parent / "shared/FAILURES.md"
    if not catalogue.exists():
        pytest.skip("needs ../shared")
    assert set(re.findall(r"^\|`([a-z-]+)`\|", catalogue.read_text(), re.MULTILINE)) <= set(KINDS)
