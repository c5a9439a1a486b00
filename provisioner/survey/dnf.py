"""Parse dnf's repository files, and its output in a dry run."""

import re
from collections.abc import Mapping

from provisioner.node.files import PROXY_MARK
from provisioner.node.packages.snapshots import KERNEL_PACKAGE
from provisioner.survey.sections import Command
from provisioner.value import Value
from provisioner.wording import excerpt

STEP = re.compile(r"^---> Package (\S+)\.(\w+) (\d\S*) will be (.*)", re.MULTILINE)
ARRIVES = ("installed", "an upgrade", "a downgrade", "reinstalled", "obsoleting")
LEAVES = ("erased", "obsoleted")
VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::([-+])([^{}]*))?\}")


class DnfRepository(Value):
    id: str
    path: str
    enabled: bool
    urls: tuple[str, ...]
    """Its base URLs, else its mirror list."""
    keys: tuple[str, ...]
    proxy: str | None
    limited: bool = False
    """Whether it serves only the packages that its entry names."""


def parse_ini(text: str) -> dict[str, dict[str, str]]:
    """As leniently as dnf: a repeated section or key is no error."""
    sections: dict[str, dict[str, str]] = {}
    parts = re.split(r"(?m)^\[(.*)\][ \t]*$", text)
    for name, body in zip(parts[1::2], parts[2::2], strict=True):
        sections.setdefault(name, {}).update(re.findall(r"(?m)^(\w+) *= *(.*?)\s*$", body))
    return sections


def expand_variables(text: str, variables: Mapping[str, str]) -> str:
    """Expand variables as dnf does: one that is not set stays as it is written."""

    def value(match: re.Match[str]) -> str:
        given = variables.get(match[1] or match[2])
        if match[3] is None:
            return match[0] if given is None else given
        other = expand_variables(match[4], variables)
        return (given or other) if match[3] == "-" else (other if given else "")

    return VARIABLE.sub(value, text)


def edited_sections(files: dict[str, str]) -> tuple[tuple[str, str], ...]:
    """The files and sections in which provision has set the proxy."""
    marked = rf"(?m)^\[(.*)\]\n(?:(?!\[).*\n)*?{PROXY_MARK}$"
    return tuple((path, name) for path in sorted(files) for name in re.findall(marked, files[path]))


def parse_dnf_repositories(files: dict[str, str]) -> tuple[DnfRepository, ...]:
    def words(fields: dict[str, str], *keys: str) -> tuple[str, ...]:
        value = next(filter(None, map(fields.get, keys)), "")
        return tuple(value.replace(",", " ").split())

    return tuple(
        DnfRepository(
            id=name,
            path=path,
            enabled=fields.get("enabled", "1").lower() not in ("0", "false", "no", "off"),
            urls=words(fields, "baseurl", "mirrorlist", "metalink"),
            keys=words(fields, "gpgkey"),
            proxy=fields.get("proxy"),
            limited="includepkgs" in fields,
        )
        for path, text in sorted(files.items())
        for name, fields in parse_ini(text).items()
        if path.endswith(".repo") and re.fullmatch(r"[\w.:-]+", name)
    )


def whole_name(name: str, version: str, architecture: str) -> str:
    return f"{name}-{version}.{architecture}" if KERNEL_PACKAGE.fullmatch(name) else name


def parse_repoquery(text: str) -> list[tuple[str, str, str]]:
    """Name, version and repository id. A kernel's package is listed by its whole name as well."""
    rows = re.findall(r"^([^\s|]+)\|(\d[\w.:+~^-]*)\|(\w+)\|(\S+)$", text, re.MULTILINE)
    return [
        (each, version, repository)
        for name, version, architecture, repository in rows
        for each in dict.fromkeys((name, whole_name(name, version, architecture)))
        if architecture not in ("src", "i686")
    ]


def parse_steps(text: str) -> tuple[dict[str, str], tuple[str, ...]]:
    """What `dnf --verbose` would install, with versions, and what it would remove."""
    steps = [
        (whole_name(name, version, architecture), version, fate.strip())
        for name, architecture, version, fate in STEP.findall(text)
    ]
    installs = {name: version for name, version, fate in steps if fate in ARRIVES}
    return installs, tuple(name for name, _, fate in steps if fate in LEAVES)


def only_declined(command: Command) -> bool:
    """With --assumeno, a transaction that dnf accepts ends as a failure does."""
    return command.status == 1 and "Operation aborted." in command.stdout + command.stderr


def dnf_complaint(command: Command) -> str:
    said = f"{command.stdout}\n{command.stderr}"
    problem = re.search(r"^ *Problem(?: 1)?: (.*\n(?: +- .*\n?)*)", said, re.MULTILINE)
    errors = re.findall(r"^(?:Error: +|(?=Module or Group ))(\S.*)", said, re.MULTILINE)
    return excerpt(problem[1] if problem else "\n".join(errors), lines=4) or command.complaint


def metadata_failures(update: Command) -> tuple[str, ...]:
    """One line for each repository, starting with its id."""
    failed = r"Failed to download metadata for repo '([^']+)':? *(.*)"
    details = r"Errors during downloading metadata for repository '([^']+)':\n +- (.*)"
    causes = dict(re.findall(failed, update.stderr)) | dict(re.findall(details, update.stderr))
    return tuple(excerpt(f"{name}: {cause}") for name, cause in causes.items())
