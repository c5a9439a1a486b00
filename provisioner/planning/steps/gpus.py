"""What verification asks of the GPUs."""

from provisioner.value import Value


class GpuTest(Value):
    """The work that the GPUs are put to."""

    deep: bool = False

    def deadline(self, gpus: int) -> int:
        """The most seconds that it can take on the node."""
        return 0
