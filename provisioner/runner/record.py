"""The record that each run leaves: who, when, with which settings, what was planned and done."""

import contextlib
import json
import os
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, Literal

from pydantic import Field, ValidationError

from provisioner.errors import InputError, Problem
from provisioner.outcome import Outcome
from provisioner.value import Value

FORMAT = 1


class RunRecord(Value):
    format: Literal[1] = 1
    release: str
    verb: str
    operator: str
    """As user@controller."""
    started: datetime
    ended: datetime | None = None
    """None for a run that is going on, or was killed."""
    exit_status: int | None = None
    inventory: tuple[str, ...]
    limit: str | None = None
    surveys: str | None = None
    """The folder of saved surveys that stood in for the nodes."""
    surveyed: datetime | None = None
    """When the oldest of them was taken."""
    log: str
    settings: dict[str, dict[str, Any]]
    """By node, those that were set. A secret is a placeholder."""
    plans: dict[str, Outcome] = Field(default_factory=dict)
    """Each node as it stood before any was changed."""
    results: dict[str, Outcome] = Field(default_factory=dict)
    seconds: dict[str, float] = Field(default_factory=dict)


def write_record(path: Path, record: RunRecord, reserve: int = 0) -> None:
    """Whole or not at all. Raises OSError.

    `reserve` more bytes are then set aside for the next write, in case the disk fills meanwhile.
    """
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    new = path.with_name(f".{path.name}.new")
    content = record.model_dump_json().encode()
    try:
        with _draft(new) as file:
            file.write(content)
            file.truncate()
        new.replace(path)
    finally:
        with contextlib.suppress(OSError):
            new.unlink()
    if reserve:
        with contextlib.suppress(OSError), _draft(new) as file:
            file.write(bytes(len(content) + reserve))


def _draft(path: Path) -> BinaryIO:
    """Not emptied, which would give up the room that it holds."""
    return open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb")


def read_record(path: Path) -> RunRecord:
    fix = "Name a .json file from ~/.local/state/provision/."
    try:
        document = json.loads(path.read_bytes())
        found = document.get("format") if isinstance(document, dict) else None
        if isinstance(found, int) and found > FORMAT:
            cause = f"{path} is a run record of format {found}, and this release reads {FORMAT}."
            raise InputError(Problem(cause, "Use the release of provision that wrote it."))
        return RunRecord.model_validate(document)
    except OSError as failure:
        raise InputError(Problem(f"{path} cannot be read: {failure.strerror}.", fix)) from None
    except (ValueError, ValidationError, RecursionError):
        raise InputError(Problem(f"{path} is not a run record, or is damaged.", fix)) from None
