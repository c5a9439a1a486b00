"""Judge the evidence that a node works. No I/O.

A check is a function in any file here, marked `@passive` or `@active`. Its findings are listed in
its `order`, and the first error is the one that a summary shows.
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from provisioner.catalog import Catalog
from provisioner.outcome import Finding
from provisioner.survey.facts import Facts
from provisioner.survey.sections import RawActiveChecks
from provisioner.survey.smi import SmiGpu


@dataclass(frozen=True)
class Evidence:
    facts: Facts
    catalog: Catalog
    lost: tuple[str, ...]
    """The addresses of the GPUs that `gpu-missing` reports."""

    @property
    def gpus(self) -> list[SmiGpu]:
        """nvidia-smi's report on each GPU that is not lost."""
        return [gpu for gpu in self.facts.smi_gpus if gpu.address not in self.lost]


PassiveCheck = Callable[[Evidence], Iterator[Finding]]
ActiveCheck = Callable[[Facts, RawActiveChecks], Iterator[Finding]]

_passive: dict[PassiveCheck, int] = {}
_active: dict[ActiveCheck, int] = {}
_deep: set[ActiveCheck] = set()


def passive(order: int) -> Callable[[PassiveCheck], PassiveCheck]:
    """Register a check of the survey. Plans and verifications run it; its error blocks a change."""

    def register(check: PassiveCheck) -> PassiveCheck:
        _passive[check] = order
        return check

    return register


def active(order: int, deep: bool = False) -> Callable[[ActiveCheck], ActiveCheck]:
    """Register a check of what a verification ran on idle GPUs. With `deep`, only for --deep."""

    def register(check: ActiveCheck) -> ActiveCheck:
        _active[check] = order
        if deep:
            _deep.add(check)
        return check

    return register


def run_passive(evidence: Evidence) -> Iterator[Finding]:
    _import_all()
    for check in sorted(_passive, key=_passive.__getitem__):
        yield from check(evidence)


def run_active(facts: Facts, results: RawActiveChecks, deep: bool) -> Iterator[Finding]:
    _import_all()
    for check in sorted(_active, key=_active.__getitem__):
        if deep or check not in _deep:
            yield from check(facts, results)


@cache
def _import_all() -> None:
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        importlib.import_module(module.name)
