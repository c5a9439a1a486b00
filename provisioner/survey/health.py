"""What is known about the GPUs' health."""

from provisioner.survey.raw import Survey
from provisioner.value import Value


class Health(Value):
    pass


def parse_health(survey: Survey) -> Health:
    return Health()
