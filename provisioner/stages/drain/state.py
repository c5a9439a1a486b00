"""What a run remembers of a node's drain."""

from provisioner.survey.drain import Drained
from provisioner.value import Value


class Draining(Value):
    entry: Drained
    """As the node's journal has it."""
    was_changing: bool = False
    """Whether an earlier run may have left it half changed."""
    deadline: float = 0
    """By the monotonic clock."""
    asked: bool = False
    """Whether each scheduler has found the node in this run, and taken it out."""
    waits_for: str = ""
    forced: tuple[str, ...] = ()
    """What --force was used on."""
    is_forcing: bool = False
    """Whether --force has been used in the present wait."""
    excluded: tuple[str, ...] = ()
    """The names that provision has in Slurm's SuspendExcNodes."""
    is_clear: bool = False
