"""What the collector returns about NVSwitches and RDMA."""

from provisioner.survey.sections import Section


class RawFabric(Section):
    pass
