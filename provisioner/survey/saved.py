"""A node's survey in a file, to plan from without the node."""

import base64
import contextlib
import hashlib
import platform
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, Self, TypeVar
from urllib.parse import quote

from pydantic import AwareDatetime, ValidationError
from pydantic_core import from_json

from provisioner.errors import InputError, Problem
from provisioner.files import replacing
from provisioner.node import redaction
from provisioner.node.packages.own_installs import OWN_OPTION
from provisioner.node.redaction import mapped, scrubbed
from provisioner.survey.openpgp import public_packets
from provisioner.survey.raw import RawDryRun, Survey
from provisioner.survey.sections import RawOrigins
from provisioner.value import Value

FORMAT = 1
SUFFIX = ".json"
LONGEST_NAME = 200
SAVE_AGAIN = "Copy it again, or survey the node again with `provision plan --save-survey DIR`."
Shape = TypeVar("Shape", bound=Value)


class SavedController(Value):
    """The machine that took the survey."""

    python: str
    """Such as 3.12."""
    machine: str
    glibc: str | None

    @classmethod
    def here(cls) -> Self:
        library, version = platform.libc_ver()
        return cls(
            python=f"{sys.version_info.major}.{sys.version_info.minor}",
            machine=platform.machine(),
            glibc=version if library == "glibc" else None,
        )


class SavedDryRun(Value):
    question: dict[str, Any]
    """The DryRunRequest. Untyped, so that one from another release is ignored, and not an error."""
    answer: RawDryRun


class SavedSurvey(Value):
    format: Literal[1]
    host: str
    taken: AwareDatetime
    release: str
    """Of provision."""
    controller: SavedController
    is_controller: bool
    """Whether the node is that machine."""
    test_image: str
    engine: str
    """These two settings decide what the survey looks at."""
    survey: Survey
    origins: RawOrigins
    rehearsals: tuple[SavedDryRun, ...] = ()


def path_of(folder: Path, host: str) -> Path:
    name = quote(host, safe="", errors="surrogateescape")
    if len(name) > LONGEST_NAME:
        name = f"{name[: LONGEST_NAME - 17]}+{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return folder / f"{name}{SUFFIX}"


def write(folder: Path, saved: SavedSurvey) -> None:
    """Whole or not at all, and for its owner alone. Raises OSError."""
    with replacing(path_of(folder, saved.host)) as file:
        file.write(saved.model_dump_json(by_alias=True, indent=1).encode() + b"\n")


def read(folder: Path, host: str) -> SavedSurvey | None:
    """None if the folder has no file for the host. Raises InputError."""
    path = path_of(folder, host)
    try:
        document = from_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except OSError as failure:
        problem = Problem(
            f"{path} cannot be read: {failure.strerror}.", "Check its owner and mode."
        )
        raise InputError(problem) from None
    except ValueError as failure:
        raise _damaged(path, str(failure)) from None
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT:
        cause = f"{path} is a survey of format {version}, and this release reads up to {FORMAT}."
        raise InputError(Problem(cause, "Use the release of provision that saved it, or a later."))
    try:
        saved = SavedSurvey.model_validate(document)
    except ValidationError as failure:
        first = failure.errors()[0]
        place = ".".join(map(str, first["loc"])) or "its content"
        raise _damaged(path, f"{place}: {first['msg']}") from None
    if saved.host != host:
        cause = f"{path} holds the survey of {saved.host!r:.80}, not of {host!r:.80}."
        raise InputError(Problem(cause, SAVE_AGAIN))
    return saved


def _damaged(path: Path, why: str) -> InputError:
    return InputError(Problem(f"{path} is damaged, or is not a saved survey: {why}.", SAVE_AGAIN))


def scrubbed_survey(survey: Survey) -> Survey:
    """Make a survey safe to store and to take off site.

    The collector returns no password that it knows of, but a file that it returns whole can hold
    one in a part that no parser reads. Those parts are cut.
    """
    document = survey.model_dump(mode="json", by_alias=True)
    if survey.dpkg.last_command and OWN_OPTION not in survey.dpkg.last_command:
        document["dpkg"]["last_command"] = survey.dpkg.last_command.partition(" ")[0]
    document["site"]["keyrings"] = _public(survey.site.keyrings)
    return Survey.model_validate(scrubbed(document))


def scrubbed_origins(origins: RawOrigins) -> RawOrigins:
    """The node has already removed the secrets from the URLs."""
    return origins.model_copy(update={"keyrings": _public(origins.keyrings)})


def revealed(value: Shape, urls: Iterable[str]) -> Shape:
    """Put the tokens back into the URLs that are among `urls`, which may have {placeholders}."""
    for url in sorted(urls, key=len, reverse=True):
        known, real = (re.split(r"\{\w+\}", each) for each in (redaction.hide(url), url))
        if known != real and len(known) == len(real):
            document = value.model_dump(mode="json", by_alias=True)
            value = value.model_validate(mapped(document, _putting_back(known, real)))
    return value


def _putting_back(known: list[str], real: list[str]) -> Callable[[str], str]:
    pattern = re.compile(r"([\w.-]+)".join(map(re.escape, known)))

    def whole(match: re.Match[str]) -> str:
        return "".join(map("".join, zip(real, (*match.groups(), ""), strict=True)))

    return lambda text: pattern.sub(whole, text)


def _public(keyrings: dict[str, str]) -> dict[str, str]:
    """Keep only public keys: a source entry can name any file as its keyring."""
    kept = {}
    for path, text in keyrings.items():
        with contextlib.suppress(ValueError):
            kept[path] = base64.b64encode(public_packets(base64.b64decode(text))).decode()
    return kept
