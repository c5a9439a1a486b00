"""The shapes of the survey's sections, each filled by its namesake in `provisioner.node`."""

from provisioner.value import Value
from provisioner.wording import excerpt


class Command(Value):
    status: int | None = 0
    """None when the deadline passed."""
    stdout: str = ""
    stderr: str = ""

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def complaint(self) -> str:
        return excerpt(self.stderr or self.stdout) or f"exit status {self.status}"


class Section(Value):
    """Every field has a default, which is what a survey of format 1 is taken to have seen.

    A later format must give each field, so that a part that was lost is never read as 'nothing'.
    """
