"""What is known about NVSwitches and RDMA."""

from provisioner.survey.raw import Survey
from provisioner.value import Value


class Fabric(Value):
    pass


def parse_fabric(survey: Survey) -> Fabric:
    return Fabric()
