"""What mypy cannot see: the names that cross from Python to YAML, to a node, or into a copy."""

import ast
import importlib
import inspect
import pkgutil
import re

import pytest

import provisioner
from provisioner.catalog import load_catalog, read_data
from provisioner.node.packages import managers
from provisioner.outcome import Outcome, State
from provisioner.planning.model import Plan
from provisioner.settings.validate import validate
from provisioner.stages.state import Learned, NodePhase, Record
from provisioner.stages.task_variables import TaskVariables
from provisioner.survey.dry_run import READERS
from provisioner.value import Value
from tests.command import ROOT

MODULES = [
    importlib.import_module(each.name)
    for each in pkgutil.walk_packages(provisioner.__path__, "provisioner.")
    if not each.name.endswith("dnf_script")  # a program, for another Python
]


def calls():
    """Each call in the source, with its module and the dicts that its function has by name."""
    for module in MODULES:
        for function in ast.walk(ast.parse(inspect.getsource(module))):
            if not isinstance(function, ast.FunctionDef):
                continue
            nodes = list(ast.walk(function))
            assigned = (each for each in nodes if isinstance(each, ast.Assign))
            dicts = {ast.unparse(e.targets[0]): e.value for e in assigned}
            yield from ((module, each, dicts) for each in nodes if isinstance(each, ast.Call))


def keys_of(value, dicts):
    value = dicts.get(ast.unparse(value), value)
    if isinstance(value, ast.BinOp):
        return keys_of(value.left, {}) | keys_of(value.right, {})
    keys = value.keys if isinstance(value, ast.Dict) else ()
    return {key.value for key in keys if isinstance(key, ast.Constant)}


def test_a_remote_call_names_only_arguments_that_its_function_has():
    checked, wrong = 0, []
    for module, call, dicts in calls():
        if ast.unparse(call.func).endswith("call") and len(call.args) > 2:
            first, *rest = ast.unparse(call.args[0]).split(".")
            function = vars(module).get(first)
            for name in rest:
                function = getattr(function, name, None)
            if inspect.isfunction(function):
                checked += 1
                extra = keys_of(call.args[1], dicts) - inspect.signature(function).parameters.keys()
                wrong += [(module.__name__, function.__name__, name) for name in extra]
    assert (wrong, checked > 60) == ([], True)


def test_a_copy_updates_only_fields_that_some_model_has():
    def family(model):
        return [model, *(each for child in model.__subclasses__() for each in family(child))]

    fields = {name for model in family(Value.__base__) for name in model.model_fields}
    updated = {
        (module.__name__, key)
        for module, call, dicts in calls()
        for keyword in call.keywords
        if keyword.arg == "update"
        for key in keys_of(keyword.value, dicts)
    }
    assert ([each for each in updated if each[1] not in fields], len(updated) > 100) == ([], True)


def test_playbooks_and_roles_use_only_task_variables_that_exist():
    paths = [path for top in ("playbooks", "roles") for path in (ROOT / top).rglob("*.yml")]
    used = {name for p in paths for name in re.findall(r"__provision_node\.(\w+)", p.read_text())}
    assert used - {"provision_waiting"} == TaskVariables.__annotations__.keys() - {"ansible_facts"}


def record():
    return Record(name="gpu01", mode="apply", settings=validate({}))


def test_only_a_transition_changes_a_nodes_phase_or_lock():
    guarded = {"phases", "admitted", "locked", "failure", "serviceable"}
    assert Learned.__annotations__.keys() <= Record.model_fields.keys() - guarded


def test_a_node_stays_verified_once_its_run_has_ended():
    waiting = record().pass_verification()
    done = waiting.finish_leading().finish()
    assert (waiting.waits_for_cluster, done.waits_for_cluster) == (True, False)
    assert (done.verified, done.led, done.final, done.finish()) == (True, True, True, done)


def test_a_rollback_reopens_a_failed_node_and_remembers_its_failure():
    failure, pending = Outcome(state=State.FAILED), Outcome(state=State.PENDING)
    rolling = record().finish(failure).start_rollback(Plan(settled=validate({})), pending)
    assert (rolling.final, rolling.failure, rolling.outcome) == (False, failure, pending)
    back = rolling.finish_rollback(failure, works=True)
    assert (back.phases[-1], back.final, back.failure) == (NodePhase.ROLLED_BACK, True, None)


def test_a_node_that_waits_for_its_cluster_keeps_its_lock():
    admitted = record().after_locking().admit()
    assert admitted.pass_verification().release().locked
    assert not admitted.finish().release().locked


@pytest.mark.parametrize(
    "illegal",
    [
        lambda active: active.finish_leading(),
        lambda active: active.finish().pass_verification(),
        lambda active: active.start_rollback(None, None),
    ],
)
def test_a_transition_that_skips_a_phase_is_refused(illegal):
    with pytest.raises(ValueError, match="gpu01 is"):
        illegal(record())


@pytest.mark.parametrize("family", load_catalog().systems.families)
def test_a_family_has_all_that_its_package_manager_needs(family):
    catalog = load_catalog()
    name = catalog.systems.families[family].manager
    planner = importlib.import_module(f"provisioner.planning.packages.{name}").MANAGER
    sandbox = importlib.import_module(f"provisioner.node.packages.{name}").SANDBOX
    unwritten = [
        method.__qualname__
        for each in (type(managers.named(name)), sandbox)
        for _, method in inspect.getmembers(each, inspect.isroutine)
        if method.__qualname__.startswith(("Manager.", "Sandbox."))
        and "NotImplementedError" in inspect.getsource(method)
    ]
    assert (inspect.isabstract(planner), unwritten, name in READERS) == (False, [], True)
    assert all(name in each for each in catalog.toolkit.engine_packages.values())
    assert family in read_data("compilers.yml")
