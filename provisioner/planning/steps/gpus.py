"""What verification asks of the GPUs."""

from provisioner.node.health import SMI_DEADLINE
from provisioner.node.workout import DIAG_DEADLINE, MOST_MIG_DEVICES
from provisioner.value import Value


class GpuTest(Value):
    """The work that the GPUs are put to."""

    deep: bool = False
    patience: float = SMI_DEADLINE
    """The seconds that a program has for its answer from a GPU."""

    def deadline(self, gpus: int) -> int:
        """The most seconds that it can take on the node. The GPUs work side by side."""
        # The probes of one GPU's MIG devices, their listing, and the state of the links.
        seconds = round((MOST_MIG_DEVICES + 2) * self.patience) + self.deep * DIAG_DEADLINE
        return seconds if gpus else 0


def patience(survey_timeout: int) -> float:
    """A hung nvidia-smi leaves the other half for the rest of the survey."""
    return survey_timeout / 2
