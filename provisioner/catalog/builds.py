"""What decides whether a module builds: each driver's known kernels, and each OS's compilers."""

from functools import cache
from importlib.resources import files

import yaml

from provisioner.value import Value
from provisioner.versions import branch_of, numbers


@cache
def _tables() -> dict[str, dict[str, str]]:
    text = (files("provisioner.catalog") / "builds.yml").read_text(encoding="utf-8")
    return dict(yaml.safe_load(text))


def builds_up_to(table: str, driver: str) -> tuple[int, ...]:
    """(6, 17) for that series of Linux, or (9, 8) for that release of EL. Empty if unknown."""
    rows = _tables().get(table, {}).items()
    own = (to for since, to in rows if numbers(driver) >= numbers(since) >= (branch_of(driver),))
    return max(map(numbers, own), default=())


class Compilers(Value):
    default: dict[str, int]
    package: str
    path: str
    dkms_names: tuple[str, ...]


@cache
def compilers(family: str) -> Compilers:
    text = (files("provisioner.catalog") / "compilers.yml").read_text(encoding="utf-8")
    return Compilers.model_validate(yaml.safe_load(text)[family])
