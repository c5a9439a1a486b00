"""provision init"""

import os
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from provisioner.errors import InputError, Problem
from provisioner.outcome import ExitStatus
from provisioner.report.text import printable
from provisioner.wording import counted, excerpt, host_ranges, listed

if TYPE_CHECKING:
    from provisioner.inventory.host_lists import HostList

FILE_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".yml", ".yaml", ".ini", ".lst", ".list", ".xlsx")
STANDARD_INPUT = "standard input"


@click.command()
@click.argument("name")
@click.argument("hosts", nargs=-1)
@click.option("-u", "--user", metavar="USER", help="Log in as this user.")
@click.option("--private-key", "--key-file", metavar="FILE", help="Log in with this key.")
@click.option(
    "-e",
    "--extra-vars",
    multiple=True,
    metavar="VARS",
    help="Settings to write, as name=value, JSON or @FILE. May repeat.",
)
def init(
    name: str,
    hosts: tuple[str, ...],
    user: str | None,
    private_key: str | None,
    extra_vars: tuple[str, ...],
) -> int:
    """Write the inventory ./inventory/NAME from a list of hosts.

    HOSTS are names, ranges, or text or CSV files. With none, or with -, they come from standard
    input. An inventory that exists is never overwritten, and no host is contacted.

    \b
      provision init prod hosts.txt -u ubuntu
      provision init prod 'gpu[01-16]' head.example
      sinfo | provision init prod
      kubectl get nodes -o wide | provision init prod
    """
    from provisioner.inventory import new

    new.check_name(name)
    settings = new.first_settings(extra_vars, user, private_key)
    found = _gather(hosts or (() if sys.stdin is None or sys.stdin.isatty() else ("-",)))
    files = {new.HOSTS_FILE: new.hosts_text(found), new.SETTINGS_FILE: new.settings_text(settings)}
    folder = new.write_inventory(name, files)

    for note in found.notes:
        click.echo(f"Note: {printable(note)}", err=True)
    if twins := [listed(each, most=4) for each in found.twins()[:3]]:
        why = "A run refuses two names for one machine."
        click.echo(f"Note: These share an address: {'; '.join(twins)}. {why}", err=True)
    names = [host.name for host in found.hosts.values()]
    _say(f"Wrote {folder}/{new.HOSTS_FILE} with {counted(len(names), 'host')}:")
    _say(excerpt(host_ranges(names)), "  ")
    if groups := found.groups():
        _say(f"Groups: {listed(groups)}", "  ")
    _say(f"The login and the settings are in {folder}/{new.SETTINGS_FILE}.")
    click.echo("\nNext, check the connection to each host:")
    click.echo(f"  provision doctor -i {new.inventory_argument(name)}")
    return ExitStatus.OK


def _say(text: str, indent: str = "") -> None:
    lines = textwrap.wrap(text, 80 - len(indent), break_long_words=False, break_on_hyphens=False)
    click.echo("\n".join(indent + line for line in lines))


def _gather(sources: tuple[str, ...]) -> "HostList":
    from provisioner.inventory.host_lists import HostList, Row, read_hosts
    from provisioner.text import decode, read_bytes, read_stream

    found = HostList()
    for source in sources:
        if source == "-":
            data = read_stream(sys.stdin.buffer, STANDARD_INPUT)
            read_hosts(decode(data, STANDARD_INPUT), STANDARD_INPUT, found)
        elif _is_file(source):
            read_hosts(decode(read_bytes(Path(source)), source), source, found)
        else:
            found.add([Row(None, source.removeprefix("node/"))], "The command line")
    if not found.hosts:
        places = listed(STANDARD_INPUT if each == "-" else each for each in sources)
        cause = f"There are no hosts in {places}." if places else "No hosts were given."
        fix = "Give the inventory's name and then its hosts: provision init prod hosts.txt"
        raise InputError(Problem(cause, fix))
    return found


def _is_file(source: str) -> bool:
    """Whether it is, or looks like, a file. A missing file must not be taken for a host."""
    if os.path.exists(source) and not os.path.isdir(source):
        return True
    return "/" in source.removeprefix("node/") or source.lower().endswith(FILE_SUFFIXES)
