"""What apt said in a rehearsal."""

import re

from provisioner.errors import ParseError
from provisioner.survey.openpgp import Keyring, parse_keyring
from provisioner.survey.packages import PACKAGE_VERSION
from provisioner.survey.raw import Command, RawRehearsal
from provisioner.value import Value
from provisioner.wording import excerpt


class Offer(Value):
    version: str
    url: str


class Simulation(Value):
    failure: str | None
    installs: dict[str, str]
    """The version that each package would get."""
    removes: tuple[str, ...]


class Rehearsal(Value):
    keys: dict[str, Keyring]
    """By keyring path."""
    key_failures: dict[str, str]
    update_failures: tuple[str, ...]
    offers: dict[str, tuple[Offer, ...]]
    """By package name."""
    simulations: dict[str, Simulation]


def parse_rehearsal(raw: RawRehearsal) -> Rehearsal:
    keys, key_failures = {}, {}
    for path, download in raw.keys.items():
        if not download.ok:
            key_failures[path] = apt_complaint(download)
            continue
        try:
            keys[path] = parse_keyring(download.stdout)
        except ParseError as failure:
            key_failures[path] = str(failure)
    return Rehearsal(
        keys=keys,
        key_failures=key_failures,
        update_failures=_update_failures(raw.update),
        offers=parse_madison(raw.versions.stdout),
        simulations={name: parse_simulation(each) for name, each in raw.simulations.items()},
    )


def parse_madison(text: str) -> dict[str, tuple[Offer, ...]]:
    """Parse `apt-cache madison`."""
    offers: dict[str, list[Offer]] = {}
    row = rf"^ *(\S+) \| +({PACKAGE_VERSION}) \| (\S+) .*Packages$"
    for name, version, url in re.findall(row, text, re.MULTILINE):
        offers.setdefault(name, []).append(Offer(version=version, url=url))
    return {name: tuple(found) for name, found in offers.items()}


def parse_simulation(command: Command) -> Simulation:
    """Parse `apt-get --simulate`. A half-installed package shows only as 'Conf'."""
    step = rf"^(?:Inst|Conf) (\S+) (?:\[\S+\] )?\(({PACKAGE_VERSION}) "
    return Simulation(
        failure=None if command.ok else apt_complaint(command),
        installs=dict(re.findall(step, command.stdout, re.MULTILINE)),
        removes=tuple(re.findall(r"^(?:Remv|Purg) (\S+)", command.stdout, re.MULTILINE)),
    )


def apt_complaint(command: Command) -> str:
    """The unmet dependencies, which apt prints on standard output, else its error lines."""
    unmet = re.search(r"unmet dependencies:\n((?: .*\n?)+)", command.stdout)
    errors = re.findall(r"^E: (.*)", command.stderr, re.MULTILINE)
    return excerpt(unmet[1] if unmet else "\n".join(errors), lines=4) or command.complaint


def _update_failures(update: Command) -> tuple[str, ...]:
    """A mirror that cannot be reached is only a warning to apt, with exit status 0."""
    lines = re.findall(
        r"^(?:E: |W: (?=Failed to fetch|.*(?:GPG error|signature verification failed)))(.*)",
        update.stderr,
        re.MULTILINE,
    )
    found = tuple(excerpt(line) for line in lines if not line.startswith("Some index files"))
    return found if found or update.ok else (update.complaint,)
