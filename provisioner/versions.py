"""Driver, package and kernel versions."""

import re
from collections.abc import Iterable

from debian.debian_support import Version

DRIVER_VERSION = r"\d{3}\.\d+(?:\.\d+)?"
RPM_ENDING = re.compile(r"\.(x86_64|aarch64)(\+\w+)?$")
LONGEST = 255
"""How many characters of a version are compared. Python refuses a number of thousands of digits."""


def upstream(package_version: str) -> str:
    """The vendor's own version in a package's: 26.1.5 in 5:26.1.5+dfsg1-9."""
    match = re.match(r"(?:\d+:)?(\d+(?:\.\d+)*)", package_version)
    return match[1] if match else ""


def numbers(version: str) -> tuple[int, ...]:
    """The upstream version as a tuple, for comparisons."""
    # Bounded, since Python refuses a number of thousands of digits.
    return tuple(map(int, re.findall(r"\d{1,18}", upstream(version))))


def branch_of(version: str) -> int:
    return next(iter(numbers(version)), 0)


def is_exact(wish: str) -> bool:
    """Whether it names one version, and not a branch or `auto`."""
    return "." in wish


def satisfies(version: str, wish: str) -> bool:
    """Whether a version is the exact one, or is in the branch, that `wish` names."""
    return upstream(version) == wish if is_exact(wish) else str(branch_of(version)) == wish


def newest(versions: Iterable[str]) -> str | None:
    """The highest in dpkg's order, which also suits a vendor's own version numbers."""
    return max(versions, key=_dpkg_rank, default=None)


def newest_rpm(versions: Iterable[str]) -> str | None:
    return max(versions, key=_rpm_rank, default=None)


def newest_kernel(releases: Iterable[str]) -> str | None:
    """The one that boots by default. Only an rpm's release ends in its architecture."""
    versions = {RPM_ENDING.sub("", release): release for release in sorted(releases, reverse=True)}
    is_rpm = any(version != release for version, release in versions.items())
    return versions[(newest_rpm if is_rpm else newest)(versions) or ""] if versions else None


def _dpkg_rank(version: str) -> Version:
    """A kernel's release need not be a valid version."""
    try:
        return Version(version[:LONGEST].replace("_", "."))
    except ValueError:
        return Version(upstream(version[:LONGEST]) or "0")


def _rpm_rank(version: str) -> list[list[tuple[int, int, str]]]:
    """Epoch, version and release, each by its runs of digits or of letters."""
    epoch, _, rest = version[:LONGEST].rpartition(":")
    return [
        [*map(_rpm_token, re.findall(r"[~^]|[0-9]+|[A-Za-z]+", part)), _rpm_token("")]
        for part in (epoch or "0", *rest.rsplit("-", 1))
    ]


def _rpm_token(token: str) -> tuple[int, int, str]:
    """From the lowest: a tilde, the end, a caret, letters, a number."""
    if token.isdigit():
        return 4, int(token), ""
    return {"~": 0, "": 1, "^": 2}.get(token, 3), 0, token
