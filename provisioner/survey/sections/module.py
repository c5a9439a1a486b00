"""What the collector returns about the kernel module."""

from provisioner.survey.sections import Section


class RawModule(Section):
    pass
