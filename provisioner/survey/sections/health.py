"""What the collector returns about the GPUs' health."""

from provisioner.survey.sections import Section
from provisioner.value import Value


class RawHealth(Section):
    pass


class RawExercise(Value):
    """What came of putting the GPUs to work."""
