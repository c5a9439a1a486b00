"""Who keeps the loaded module from being replaced."""

from provisioner.outcome import Finding, info, warning
from provisioner.survey.facts import Facts
from provisioner.survey.module import DAEMONS, Holder
from provisioner.wording import counted, listed


def jobs(facts: Facts) -> list[Holder]:
    return [holder for holder in facts.module.holders if holder.name not in DAEMONS]


def module_busy(facts: Facts, may_reboot: bool) -> Finding | None:
    """For a node whose module must go. `may_reboot` is false for the controller."""
    module = facts.module
    units = list(dict.fromkeys(DAEMONS[h.name] for h in module.holders if h.name in DAEMONS))
    work = [f"{job.name} (pid {job.pid})" for job in jobs(facts)]
    unseen = 0 if module.holders else module.references - len(module.dependents)
    holders = [
        *([f"the {'jobs' if work[1:] else 'job'} {listed(work, most=5)}"] if work else []),
        *([f"the {'daemons' if units[1:] else 'daemon'} {listed(units)}"] if units else []),
        *([f"{counted(unseen, 'user')} that /proc does not show"] if unseen > 0 else []),
    ]
    if not holders:
        return None
    modules = " ".join((*module.dependents, "nvidia"))
    stop = f"`systemctl stop {' '.join(units)}` and " if units else ""
    by_hand = f"run {stop}`modprobe -r {modules}` on the node, then provision again."
    if work:
        by_hand = f"let the jobs end, {by_hand}"
    flags = "--yes --reboot" if work else "--reboot"
    return (warning if work or unseen > 0 else info)(
        "module-busy",
        f"The loaded module must be replaced, and is held by {', and by '.join(holders)}.",
        f"Run provision with {flags}. Or, once the new driver is in place, {by_hand}"
        if may_reboot
        else f"Once the new driver is in place, {by_hand}",
    )
