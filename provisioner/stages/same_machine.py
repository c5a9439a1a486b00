"""Refuse the hosts of an inventory that are one machine."""

from collections.abc import Iterable, Mapping

from provisioner.outcome import Finding, State, error
from provisioner.planning.model import Plan
from provisioner.stages.outcomes import describe
from provisioner.stages.store import Record
from provisioner.wording import grouped, listed


def refused(records: Mapping[str, Record]) -> dict[str, Record]:
    """Every such name is blocked: their settings may differ, and none is known to be right."""
    seen = {name: each.facts for name, each in records.items() if each.facts and not each.final}
    machines = grouped((name, facts.identity) for name, facts in seen.items() if facts.identity)
    return {
        name: records[name].changed(
            outcome=describe(
                State.BLOCKED, seen[name], Plan(settled=records[name].settings), refusal(names)
            ),
            final=True,
        )
        for names in machines.values()
        for name in names
        if len(names) > 1
    }


def refusal(names: Iterable[str]) -> Finding:
    return error(
        "same-machine",
        f"{listed(sorted(names), most=6)} are one machine.",
        "Correct the address that is wrong, or keep only one of these names in the inventory.",
    )
