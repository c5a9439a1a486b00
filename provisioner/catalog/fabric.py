"""Baseboards, MIG profiles, and the packages that big machines need."""

from pydantic import Field

from provisioner.catalog.pci import in_ranges
from provisioner.value import Value


class ManagerPackages(Value):
    manager: str | None = None
    last_branch: int = 999
    names: tuple[str, str]
    """The fabric manager, and the library that DCGM asks the switches through."""
    components: tuple[str, ...] = ()

    def named(self, branch: int) -> tuple[str, ...]:
        return tuple(name.format(branch=branch) for name in self.names)


class Count(Value):
    ids: tuple[str, ...]
    count: int


class MigModel(Value):
    ids: tuple[str, ...]
    profiles: tuple[str, ...]


class Fabric(Value):
    vendor_packages: tuple[ManagerPackages, ...] = ()
    distro_packages: dict[str, ManagerPackages] = Field(default_factory=dict)
    bridge_packages: tuple[str, ...] = ()
    board_gpus: int = 8
    switches_per_board: tuple[Count, ...] = ()
    smallest_boards: tuple[Count, ...] = ()
    grace_ids: tuple[str, ...] = ()
    cuda_majors: dict[int, int] = Field(default_factory=dict)
    last_legacy_cuda: int = 12
    dcgm_package: str = ""
    dcgm_alternatives: tuple[str, ...] = ()
    mig_ids: tuple[str, ...] = ()
    mig_reset_ids: tuple[str, ...] = ()
    mig_models: tuple[MigModel, ...] = ()

    def vendor_set(self, manager: str, branch: int) -> ManagerPackages:
        return next(
            each
            for each in self.vendor_packages
            if each.manager in (None, manager) and branch <= each.last_branch
        )

    def board_switches(self, switch_id: str) -> int | None:
        return _count(self.switches_per_board, switch_id)

    def smallest_board(self, gpu_id: str) -> int | None:
        return _count(self.smallest_boards, gpu_id)

    def is_on_grace(self, gpu_id: str) -> bool:
        return in_ranges(gpu_id, self.grace_ids)

    def cuda_major(self, branch: int) -> int:
        reached = (major for first, major in self.cuda_majors.items() if first <= branch)
        return max(reached, default=min(self.cuda_majors.values()))

    def has_mig(self, gpu_id: str) -> bool:
        return in_ranges(gpu_id, self.mig_ids)

    def resets_for_mig(self, gpu_id: str) -> bool:
        return in_ranges(gpu_id, self.mig_reset_ids)

    def mig_profiles(self, gpu_id: str) -> tuple[str, ...]:
        return next((model.profiles for model in self.mig_models if gpu_id in model.ids), ())


def _count(counts: tuple[Count, ...], device_id: str) -> int | None:
    return next((each.count for each in counts if in_ranges(device_id, each.ids)), None)
