"""The packages that a rollback reinstalls or removes, using only files that are on the node."""

from collections.abc import Iterator
from dataclasses import dataclass

from provisioner.node.packages.snapshots import RUNFILE, STORE
from provisioner.outcome import Finding, error, warning
from provisioner.planning.driver.packages import UNINSTALL
from provisioner.planning.driver.runfile import FIRST_TO_SKIP_LOADING, installer
from provisioner.planning.driver.select import has_runfile
from provisioner.planning.model import Draft, Node
from provisioner.planning.packages import driver_parts
from provisioner.planning.packages.driver_parts import KERNELS, NVIDIAS, finishes_dpkg
from provisioner.planning.packages.manager import manager_of
from provisioner.planning.rollback.restore_point import KERNEL_META, essential_of, named
from provisioner.steps import Argv, PackagesStep
from provisioner.survey.restore_points import (
    Differences,
    PackageDifference,
    RestorePoint,
    RollbackFacts,
)
from provisioner.versions import branch_of
from provisioner.wording import listed


@dataclass(frozen=True)
class Moves:
    returning: dict[str, PackageDifference]
    leaving: dict[str, PackageDifference]
    lacking: dict[str, str]
    """The versions that should be reinstalled, but whose files are not on the node."""

    @property
    def names(self) -> list[str]:
        return [*self.returning, *self.leaving]

    @property
    def has_driver(self) -> bool:
        return any(
            driver_parts.is_driver_package(name, each.before or each.now or "")
            for name, each in (self.returning | self.leaving).items()
        )


def moves_of(differences: Differences) -> Moves:
    """The OS's own packages depend on each other, so either all are rolled back or none."""
    packages = differences.packages
    lacking = {
        name: each.before for name, each in packages.items() if each.before and not each.file
    }
    if lacking:
        packages = {name: each for name, each in packages.items() if _is_nvidia_or_kernel(name)}
    returning = {name: each for name, each in packages.items() if each.file}
    # A kernel's metapackage that cannot be downgraded is removed, or it would hold the new kernel.
    leaving = {
        name: each
        for name, each in packages.items()
        if each.now and not each.file and (not each.before or KERNEL_META.fullmatch(name))
    }
    return Moves(returning, leaving, lacking)


def _is_nvidia_or_kernel(name: str) -> bool:
    return bool(NVIDIAS.match(name) or KERNELS.match(name) or KERNEL_META.fullmatch(name))


def dry_run_commands(node: Node, moves: Moves) -> dict[str, Argv]:
    """The commands that the package manager simulates first."""
    manager = manager_of(node)
    return manager.rollback_dry_run(moves.returning, moves.leaving) if manager.can_simulate else {}


def runfile_moves(node: Node, point: RestorePoint) -> tuple[bool, bool]:
    """Whether to uninstall the change's .run file, and whether to install the earlier one."""
    facts, before = node.facts, point.before
    if not before.runfile:
        return bool(point.runfile) and has_runfile(facts), False
    module = facts.driver.built.get(facts.kernels.running)
    whole = has_runfile(facts) and facts.driver.libraries == before.driver
    whole = whole and module is not None and module.matches(before.driver, before.flavour)
    return False, "driver" in point.tries and not whole


def check_moves(
    node: Node, rollback: RollbackFacts, point: RestorePoint, moves: Moves
) -> Iterator[Finding]:
    essential = essential_of(moves.lacking)
    if runfile_moves(node, point)[1] and not rollback.differences.runfile:
        essential[RUNFILE] = point.before.driver or ""
    fix = f"Put those files in {STORE} on the node"
    if essential:
        yield error(
            "rollback-unavailable",
            f"The node does not have {named(essential)} to roll back to.",
            f"{fix}, or name the earlier versions in the settings and run provision.",
        )
        return
    if metapackages := [name for name in moves.lacking if name in moves.leaving]:
        yield warning(
            "rollback-partial",
            f"The node does not have the earlier {listed(metapackages)}, so the rollback removes "
            "it with the new kernel. The node then gets no kernel updates.",
            "Install that again when the node is to have a newer kernel.",
        )
    if staying := {name: v for name, v in moves.lacking.items() if name not in moves.leaving}:
        yield warning(
            "rollback-partial",
            f"The OS's packages stay updated, as the node does not have {named(staying)}.",
            f"{fix} before the rollback, if they must be rolled back too.",
        )
    for name, simulation in rollback.simulations.items():
        # dnf simulates the removal alone, and so also removes what the install will replace.
        if name == "remove" and not moves.returning.keys().isdisjoint(simulation.removes):
            continue
        strays = [each for each in simulation.removes if each not in moves.names]
        if simulation.failure or strays:
            yield error(
                "rollback-conflict",
                f"The package manager refuses the rollback: {simulation.failure}"
                if simulation.failure
                else f"The rollback would remove {listed(strays)}, which the change did not add.",
                "Remove or downgrade what has come to depend on the new packages, and run again.",
            )


def packages_step(
    node: Node,
    point: RestorePoint,
    differences: Differences,
    kernels: tuple[str, ...],
    draft: Draft,
) -> PackagesStep | None:
    facts, before, moves = node.facts, point.before, moves_of(differences)
    uninstalls, installs = runfile_moves(node, point)
    manager, commands = manager_of(node), [UNINSTALL] if uninstalls else list[Argv]()
    dkms_driver = before.driver if moves.has_driver and not before.runfile else None
    commands += manager.rollback(moves.returning, moves.leaving, dkms_driver)
    if installs and before.driver and differences.runfile:
        flavour = before.flavour or "proprietary"
        argv = installer(node, differences.runfile, before.driver, flavour, kernels)
        if branch_of(before.driver) < FIRST_TO_SKIP_LOADING and facts.driver.loaded:
            commands += [UNINSTALL] if has_runfile(facts) else []
            draft.needs.after_reboot.append(argv)
            draft.reboot_reasons.append("free the GPUs for the installer")
        else:
            commands.append(argv)
    unfinished = facts.dpkg != "clean" or finishes_dpkg(node)
    if not (commands or finishes_dpkg(node)):
        return None
    timeout = node.settings.package_lock_timeout
    step = PackagesStep(files=(), commands=tuple(commands), lock_timeout=timeout)
    return manager.finishing(step, from_snapshots=True) if unfinished else step
