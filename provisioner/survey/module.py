"""What is known about the kernel module."""

from provisioner.survey.raw import Survey
from provisioner.value import Value


class ModuleFacts(Value):
    pass


def parse_module(survey: Survey) -> ModuleFacts:
    return ModuleFacts()
