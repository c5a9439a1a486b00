"""What decides whether a module builds: each driver's known kernels, and each OS's compilers."""

from provisioner.catalog import read_data
from provisioner.value import Value
from provisioner.versions import branch_of, numbers


def builds_up_to(table: str, driver: str) -> tuple[int, ...]:
    """(6, 17) for that series of Linux, or (9, 8) for that release of EL. Empty if unknown."""
    rows = read_data("builds.yml").get(table, {}).items()
    own = (to for since, to in rows if numbers(driver) >= numbers(since) >= (branch_of(driver),))
    return max(map(numbers, own), default=())


class Compilers(Value):
    default: dict[str, int]
    package: str
    path: str
    dkms_names: tuple[str, ...]


def compilers(family: str) -> Compilers:
    return Compilers.model_validate(read_data("compilers.yml")[family])
