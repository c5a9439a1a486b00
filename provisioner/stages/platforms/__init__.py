"""What a platform does that takes I/O. One that has any has a file here, with its STAGE."""

import importlib
import importlib.util
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import ClassVar

from provisioner.outcome import Finding
from provisioner.planning.platforms.base import Member, Phase
from provisioner.stages.call import Carry
from provisioner.stages.store import Record
from provisioner.value import Value


class Stage:
    prepares: ClassVar[bool] = False
    """Whether it has `prepare`, `check_ready` or drains in the cluster's part."""

    def look(
        self, records: Mapping[str, Record], members: Mapping[str, Member]
    ) -> dict[str, Value]:
        """From the controller, read-only: by node, what `Node.cluster` is to give.

        A cluster that does not answer is part of what was seen, and no exception.
        """
        return {}

    def prepare(self, record: Record, round: int, run: Iterable[Record], call: Carry) -> Record:
        """What disturbs nothing, before any step. Every node ends round 1 before round 2 begins."""
        return record

    def check_ready(self, record: Record, phase: Phase, run: Iterable[Record], call: Carry) -> None:
        """Before the node is drained for a step. Raises VisitFailed if that could not succeed."""

    def check(self, record: Record, call: Carry) -> Iterator[Finding]:
        """The last check of a node, in `verify` too. It may wait, and may raise VisitFailed."""
        return iter(())


@cache
def stage(name: str) -> Stage:
    module = f"{__name__}.{name}"
    found: Stage = (
        importlib.import_module(module).STAGE if importlib.util.find_spec(module) else Stage()
    )
    return found
