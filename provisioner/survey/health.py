"""What is known about the GPUs' health."""

from provisioner.survey.raw import Survey
from provisioner.value import Value


class Health(Value):
    kernel_log: tuple[str, ...] = ()
    """What the kernel said of the driver since it booted, oldest first, without time stamps."""


def parse_health(survey: Survey) -> Health:
    return Health()
