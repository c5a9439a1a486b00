"""A software image changes only under Bright's lock."""

import pytest

from provisioner.planning.rollback.plan import plan_rollback
from provisioner.platforms.bright import apply as bright
from provisioner.platforms.bright.facts import parse_transfers
from provisioner.stages.drain.base import DrainContext
from provisioner.survey.restore_points import RollbackFacts
from provisioner.survey.sections import Command
from tests.unit import nodes
from tests.unit.pipeline import module_of
from tests.unit.test_bright import A100, NEWER, codes, image, planned

OPTION = {"provision_module_options": "NVreg_EnableGpuFirmware=0", "provision_drain_timeout": 1}
HELD = {"format": 1, "changing": True}


class Head:
    def __init__(self, store, locked=False, journal=None, active="none", obeys=True):
        self.store, self.locked, self.journal = store, locked, journal
        self.active, self.obeys, self.more = active, obeys, {}

    @property
    def locks(self):
        return {"stdout": f"Name Locked\n---- ------\ngpu  {'yes' if self.locked else 'no'}\n"}

    def case(self, settings):
        case = image(A100 | settings, "converged", **{"locks": self.locks} | self.more)
        case["collected"]["journal"] = {"bright": self.journal} if self.journal else {}
        return case

    def call(self, function, arguments, limit):
        if module_of(function) == "collector":
            return nodes.survey("converged", self.case({})["collected"])
        if module_of(function) == "journal":
            self.journal = self.journal if function.__name__ == "load" else arguments.get("entry")
            return self.journal
        verb = arguments["command"].split()[0]
        if verb in ("lock", "unlock"):
            assert self.journal, "no later run would know whose lock it is"
            self.locked = verb == "lock" if self.obeys else self.locked
        return self.locks if verb == "islocked" else {"stdout": f"Active nodes: {self.active}"}

    def lock(self, settings=OPTION):
        record, waiting = planned(self.store, "apply", image=self.case(settings)), "yes"
        while waiting:
            context = DrainContext(self.call, self.store, dict, bool)
            record, waiting = bright.lock(record, context, lambda r: r)
        return record


def test_the_lock_comes_before_the_change_and_is_named_until_the_image_is_verified(store):
    head = Head(store)
    record = head.lock()
    assert (record.final, head.locked, head.journal) == (False, True, HELD)
    failed = bright.verify(record, head.call).outcome
    assert (failed.state, head.locked) == ("failed", True)
    assert "bright-image-locked" in codes(failed.findings)

    mended = bright.verify(head.lock({}), head.call).outcome
    assert (mended.state, mended.applied) == ("changed", ("bright-unlock",))
    assert (head.locked, head.journal) == (False, None)
    assert "bright-image-locked" not in codes(mended.findings)


@pytest.mark.parametrize("journal", [None, HELD])
def test_a_copy_under_way_is_waited_for_and_only_an_untouched_image_is_given_back(store, journal):
    head = Head(store, bool(journal), journal, active="node007")
    outcome = head.lock().outcome
    assert (outcome.state, head.locked, head.journal) == ("pending", bool(journal), journal)
    assert ("bright-image-locked" in codes(outcome.findings)) == bool(journal)


def test_someone_elses_lock_stays(store):
    head = Head(store, locked=True)
    record = head.lock()
    assert [each.id for each in record.plan.changes] == ["driver-options", "bright-clean"]
    assert (record.final, head.locked, head.journal) == (False, True, None)


def test_an_image_that_cannot_be_locked_is_not_changed(store):
    outcome = Head(store, obeys=False).lock().outcome
    assert (outcome.state, codes(outcome.findings)) == ("blocked", ["bright-lock-failed"])
    for silent in ({"status": 1, "stderr": "Unable to connect"}, {"stdout": "other  no"}):
        case = image(A100 | OPTION, "converged", locks=silent)
        assert codes(planned(store, image=case).outcome.findings) == ["bright-lock-failed"]
        assert planned(store, image=image(like="converged", locks=silent)).outcome.state == "ok"


def test_it_stays_locked_while_bright_would_boot_a_kernel_without_the_module(store):
    head = Head(store, True, HELD)
    head.more = {"kernel": {"stdout": NEWER}}
    outcome = bright.verify(head.lock({}), head.call).outcome
    assert (outcome.state, head.locked) == ("pending", True)


@pytest.mark.parametrize(
    ("answer", "busy"),
    [
        ({"stdout": "+ head\n  Slots: 0 / 10\n  Active nodes:   none\n"}, False),
        ({"stdout": "Active nodes: none\n+ second\nActive nodes: node003"}, True),
        ({"stdout": "Nodes currently being provisioned: <none>"}, False),
        ({"stdout": "Nodes currently being provisioned: node001"}, True),
        ({"stdout": "Command not found"}, True),
    ],
)
def test_only_a_status_that_says_so_rules_an_installation_out(answer, busy):
    assert bool(parse_transfers(Command(**answer))) == busy


def test_a_rollback_says_that_it_unlocks_an_image_that_an_earlier_run_left_locked(store):
    image = planned(store, "apply", image=Head(store, True, HELD).case({}))
    plan = plan_rollback(image.node(), RollbackFacts(should_work=False))
    assert [change.id for change in plan.changes] == ["bright-unlock"]
