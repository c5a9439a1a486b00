"""What is known about the container engines."""

from provisioner.survey.raw import Survey
from provisioner.value import Value


class Engines(Value):
    pass


def parse_engines(survey: Survey) -> Engines:
    return Engines()
