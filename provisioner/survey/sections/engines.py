"""What the collector returns about the container engines."""

from provisioner.survey.sections import Section


class RawEngines(Section):
    pass
