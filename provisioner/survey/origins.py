"""A node's package sources, in enough detail to resolve its packages on another machine."""

import contextlib
import re
from typing import Annotated

from pydantic import Field, StringConstraints, ValidationError

from provisioner.errors import ParseError
from provisioner.node.packages.origins import RELATION
from provisioner.survey import entries
from provisioner.survey.dry_run import READERS
from provisioner.survey.facts import Facts
from provisioner.survey.openpgp import Keyring
from provisioner.survey.sections import Command, RawOrigins
from provisioner.value import Value

UPPER_BOUNDS = ("=", "<", "<<", "<=")
WORD = r"^[A-Za-z0-9./][\w.+:~^/-]*$"
Word = Annotated[str, StringConstraints(pattern=WORD)]
Url = Annotated[str, StringConstraints(pattern=r"""^[a-z][a-z0-9+]*:[^\s"'<>\\]+$""")]
Fingerprint = Annotated[str, StringConstraints(pattern=r"^[0-9A-F]{40}$")]


def parse_version_locked(listed: Command, architecture: str) -> tuple[set[str], set[str]]:
    """The names of the installed packages, and those of them that cannot be upgraded alone."""
    rows = [row for row in _rows(listed) if row[1] in (architecture, "all", "noarch")]
    providers: dict[str, set[str]] = {}
    for name, _, _, _, provides in rows:
        for each in (name, *provides.split(",")):
            providers.setdefault(each.partition(" ")[0], set()).add(name)

    locked: set[str] = set()
    for name, _, _, depends, _ in rows:
        for dependency in depends.split(","):
            conditional = " if " in dependency
            others = {
                provider
                for wanted, bound in RELATION.findall(dependency)
                # An ABI's version stays the same throughout a release.
                if conditional or (bound in UPPER_BOUNDS and not wanted.endswith("(abi)"))
                for provider in providers.get(wanted.removesuffix(":any"), ())
            } - {name}
            if others or conditional:
                locked |= {name, *others}
    return {row[0] for row in rows}, locked


def _rows(listed: Command) -> list[list[str]]:
    if listed.status not in (0, 127):
        raise ParseError(f"the packages cannot be listed: {listed.complaint}")
    rows = [line.split("\t") for line in listed.stdout.splitlines()]
    if any(len(row) != 5 for row in rows):
        raise ParseError("expected five fields for each package")
    return [row for row in rows if row[2] not in ("not-installed", "config-files")]


class Source(Value):
    """An entry of apt's, or a repository of dnf's. It has no login and no variable left in it."""

    url: Url
    suite: Word | None = None
    components: tuple[Word, ...] = ()
    id: Word | None = None
    """dnf's."""
    is_list: bool = False
    """Whether `url` gives a list of mirrors, or a metalink, and is not a repository itself."""
    enabled: bool = True
    """Disabled repositories are left out, except CRB and EPEL."""
    keys: tuple[Fingerprint, ...] = ()
    """The primary keys that the node trusts for it."""


class Origins(Value):
    sources: tuple[Source, ...] = ()
    keys: dict[str, Keyring] = Field(default_factory=dict)
    """By fingerprint, each key alone."""
    installed: tuple[str, ...] = ()
    """Every package's name."""
    tied: tuple[str, ...] = ()
    """The version-locked ones: they upgrade only with another, or have a conditional need."""
    streams: tuple[str, ...] = ()
    """The module streams that are enabled in dnf, as NAME:STREAM; NAME: is a disabled module."""


def parse_origins(raw: RawOrigins, facts: Facts) -> Origins:
    """The repositories that provision adds are left out: they follow from the settings."""
    sources: list[Source] = []
    keys: dict[str, Keyring] = {}
    for fields, trusted in READERS[raw.manager].entries(raw, facts.os):
        with contextlib.suppress(ValidationError):
            sources.append(Source.model_validate(fields | {"keys": sorted(trusted)}))
            keys = entries.fullest(keys, trusted)
    installed, locked = parse_version_locked(raw.packages, raw.architecture)
    return Origins(
        sources=tuple(dict.fromkeys(sources)),
        keys=keys,
        installed=_words(installed),
        tied=_words(locked),
        streams=_words(set(entries.streams(raw))),
    )


def _words(names: set[str]) -> tuple[str, ...]:
    return tuple(sorted(name for name in names if re.fullmatch(WORD, name)))
