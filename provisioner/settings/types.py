"""The kinds of value that a setting takes. Each pattern also keeps a value from being code."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from provisioner.versions import DRIVER_VERSION
from provisioner.wording import listed


def _text(pattern: str, expected: str) -> Callable[[object], str]:
    def check(value: object) -> str:
        if isinstance(value, float):
            raise ValueError("must be quoted: without quotes it is a number, and can lose digits")
        text = str(value).strip()
        if isinstance(value, bool | list | dict) or not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"must be {expected}")
        return text

    return check


def _url(*placeholders: str) -> Callable[[object], str]:
    shape = _text(r"(?:https?://|file:/)[!$%&(-Z\[\]_a-{}~]+", "an http, https or file URL")

    def check(value: object) -> str:
        if re.match(r"\s*\w+://[^/]*@", str(value)):
            raise ValueError(
                "must not hold a user name or password: "
                "put them in /etc/apt/auth.conf.d on the nodes"
            )
        url = shape(value)
        if re.search(r"[{}]", re.sub("|".join(map(re.escape, placeholders)), "", url)):
            raise ValueError(f"may use only the placeholders {listed(placeholders)}")
        return url.rstrip("/")

    return check


def _keyword(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _or_keyword(check: Callable[[object], str], *keywords: str) -> BeforeValidator:
    return BeforeValidator(
        lambda value: word if (word := _keyword(value)) in keywords else check(value)
    )


def _whole_number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a whole number")
    return value


def _items(value: object) -> Any:
    """`-e` and INI give a list as 'a,b'."""
    return (
        [item.strip() for item in value.split(",") if item.strip()]
        if isinstance(value, str)
        else value
    )


def _fingerprint(value: object) -> str:
    check = _text(r"[0-9A-F]{40}", "a key's fingerprint of 40 hexadecimal digits")
    return check(str(value).replace(" ", "").upper())


Keyword = BeforeValidator(_keyword)
CommaSeparated = BeforeValidator(_items)

Switch = Annotated[bool, Keyword]
Count = Annotated[int, Field(ge=0, le=1024), BeforeValidator(_whole_number)]
Seconds = Annotated[int, Field(ge=1, le=86400), BeforeValidator(_whole_number)]
DriverVersion = Annotated[
    str,
    _or_keyword(
        _text(rf"\d{{3}}|{DRIVER_VERSION}", "auto, a branch (580) or a version (580.178.04)"),
        "auto",
    ),
]
ToolkitVersion = Annotated[
    str, _or_keyword(_text(r"\d+\.\d+\.\d+(?:-\d+)?", "auto or a version (1.20.0)"), "auto")
]
KernelVersion = Annotated[
    str,
    _or_keyword(
        _text(r"\d+\.\d+[a-z0-9.+~-]*[a-z0-9]", "keep, latest or a release (6.8.0-51-generic)"),
        "keep",
        "latest",
    ),
]
PackageName = Annotated[
    str, BeforeValidator(_text(r"[a-z0-9][a-z0-9.+-]*[a-z0-9]", "a list of package names"))
]
ImageName = Annotated[
    str, BeforeValidator(_text(r"[A-Za-z0-9][\w./:@-]*", "an image name, such as ubuntu:24.04"))
]
Fingerprints = Annotated[tuple[Annotated[str, BeforeValidator(_fingerprint)], ...], CommaSeparated]
DriverUrl = Annotated[str, BeforeValidator(_url("{dist}", "{arch}"))]
ToolkitUrl = Annotated[str, BeforeValidator(_url("{arch}"))]
DockerUrl = Annotated[str, BeforeValidator(_url("{os}"))]
