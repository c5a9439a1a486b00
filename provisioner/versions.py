"""Driver, package and kernel versions."""

import re
from collections.abc import Iterable

from debian.debian_support import Version

DRIVER_VERSION = r"\d{3}\.\d+(?:\.\d+)?"


def upstream(package_version: str) -> str:
    """The vendor's own version in a package's: 26.1.5 in 5:26.1.5+dfsg1-9."""
    match = re.match(r"(?:\d+:)?(\d+(?:\.\d+)*)", package_version)
    return match[1] if match else ""


def numbers(version: str) -> tuple[int, ...]:
    """The upstream version as a tuple, for comparisons."""
    return _numbers_in(upstream(version))


def branch_of(version: str) -> int:
    return next(iter(numbers(version)), 0)


def is_exact(wish: str) -> bool:
    """Whether it names one version, and not a branch or `auto`."""
    return "." in wish


def satisfies(version: str, wish: str) -> bool:
    """Whether a version is the exact one, or is in the branch, that `wish` names."""
    return upstream(version) == wish if is_exact(wish) else str(branch_of(version)) == wish


def newest(versions: Iterable[str]) -> str | None:
    """The highest in dpkg's order."""
    return max(versions, key=_rank, default=None)


def _rank(version: str) -> Version:
    """rpm also allows _ and ^."""
    try:
        return Version(re.sub(r"[_^]", ".", version))
    except ValueError:
        return Version(upstream(version) or "0")


def newest_kernel(releases: Iterable[str]) -> str | None:
    """The release that GRUB lists first: 6.8.0-100-generic comes before 6.8.0-51-generic."""
    return max(releases, key=lambda name: (_numbers_in(name), name), default=None)


def _numbers_in(text: str) -> tuple[int, ...]:
    """Bounded, since Python refuses a number of thousands of digits."""
    return tuple(map(int, re.findall(r"\d{1,18}", text)))
