"""What each finding's code means, read from the files in findings/."""

from functools import cache
from importlib.resources import files

from provisioner.catalog import read_data
from provisioner.value import Value


class Entry(Value):
    sees: str | None = None
    """What other programs say of it."""
    cause: str
    action: str
    """What provision does."""
    fix: str


class Subject(Value):
    title: str
    entries: dict[str, Entry]
    """By code."""


@cache
def load_subjects() -> tuple[Subject, ...]:
    names = sorted(path.name for path in (files(__package__) / "findings").iterdir())
    return tuple(Subject.model_validate(read_data(f"findings/{name}")) for name in names)


def every_code() -> tuple[str, ...]:
    return tuple(sorted(code for subject in load_subjects() for code in subject.entries))


def entry_of(code: str) -> Entry | None:
    return next((each.entries[code] for each in load_subjects() if code in each.entries), None)
