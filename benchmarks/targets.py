"""Hold the figures against their targets."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

COMPARISONS = {"at least": operator.ge, "over": operator.gt, "at most": operator.le}
# The part, and the two of its figures whose ratio has a limit.
RATIOS = (
    ("plan", "ansible", "provision", "at least", 20),
    ("plan", "pyinfra", "provision", "at least", 1.25),
    ("site_plan", "pyinfra", "provision", "at least", 2),
    ("install", "ansible_tuned", "provision", "at least", 1.5),
    ("site_install", "ansible_tuned", "provision", "at least", 2.5),
    ("site_install_uplink_mb", "provision", "one_node", "at most", 1.2),
    ("site_upgrade", "ansible_tuned", "provision", "at least", 3),
    ("site_upgrade_out_of_service", "ansible_tuned", "provision", "at least", 4),
    ("scale", "large", "small", "at most", 10),
    ("scale", "large_pyinfra", "large", "over", 1),
    ("surveys", "large", "small", "at most", 11),
    ("surveys", "large_mb", "small_mb", "at most", 11),
)
MOST_SURVEYS_MB = 1000


def judged(figures: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    """Each target that was measured, and whether it is met."""
    for part, above, below, kind, limit in RATIOS:
        own = figures.get(part, {})
        if above in own and below in own:
            ratio = own[above] / own[below]
            yield (
                f"{part}: {above} / {below} is {ratio:.2f}, and should be {kind} {limit}",
                COMPARISONS[kind](ratio, limit),
            )
    if "surveys" in figures:
        used = figures["surveys"]["large_mb"]
        yield f"surveys: {used} MB, and should be under {MOST_SURVEYS_MB}", used < MOST_SURVEYS_MB
    if "execs_per_node" in figures:
        execs = figures["execs_per_node"]
        yield f"plan: {execs:g} SSH exec a node, and should be 1", execs == 1
    for part in ("install", "site_install", "site_upgrade"):
        if (doubts := figures.get(f"{part}_doubts")) is not None:
            yield f"{part}: {'; '.join(doubts) or 'the end state passes its checks'}", not doubts
    if "misjudged" in figures:
        yield f"faults: {len(figures['misjudged'])} misjudged", not figures["misjudged"]
