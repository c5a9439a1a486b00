"""What an operator sees on a terminal of 80 columns."""

import re
from importlib import metadata

import click
import pexpect
import pytest
from rich.console import Console

from provisioner.cli.bundle_progress import Bars, Lines, terminal_reporter
from provisioner.cli.main import provision
from provisioner.report import text
from scripts.example_fleet import example_fleet
from tests.command import BIN, environment

COLOUR = re.compile(r"\x1b\[(\d+;)*(3|4|9|10)\d[;m]")
ESCAPE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


def on_terminal(folder, *arguments, **more):
    env = environment(folder, **{"TERM": "xterm", "COLUMNS": "80", "NO_COLOR": ""} | more)
    env = {name: value for name, value in env.items() if value}
    options = {"cwd": folder, "env": env, "encoding": "utf-8", "timeout": 120}
    with pexpect.spawn(str(BIN / "provision"), list(arguments), **options) as terminal:
        return terminal.read()


def too_wide(output):
    lines = ESCAPE.sub("", output).splitlines()
    return [line for line in lines if len(line) > 80 and not line.startswith("Log: ")]


def helps(command, parent=None, name="provision"):
    ctx = click.Context(command, parent, name, terminal_width=78)
    yield command.get_help(ctx)
    for verb, each in getattr(command, "commands", {}).items():
        yield from helps(each, ctx, verb)


def test_every_help_fits_and_is_not_cut_short():
    everything = "\n".join(helps(provision))
    assert "Usage: provision bundle create" in everything
    assert too_wide(everything) == []
    assert re.findall(r".*[a-z,]\.\.\.$", everything, re.MULTILINE) == []


@pytest.mark.parametrize("count", [4, 2000])
def test_the_table_fits_and_loses_no_name(count):
    fleet = example_fleet(count)
    nodes = {f"{name}.datacentre.example": each for name, each in fleet.nodes.items()}
    seconds = dict.fromkeys(nodes, 3599)
    narrow, whole = (
        [line.plain for line in text.table_lines(nodes, seconds, width)] for width in (80, None)
    )
    assert (too_wide("\n".join(narrow)), bool(too_wide("\n".join(whole)))) == ([], True)
    assert sorted("".join(narrow).replace(" ", "")) == sorted("".join(whole).replace(" ", ""))


def test_a_run_fits_names_explain_once_and_heeds_no_color(site):
    output = on_terminal(site({}), "plan", "-i", "prod", NO_COLOR="1")
    assert (too_wide(output), COLOUR.search(output)) == ([], None)
    assert output.count("provision explain ") == 1
    assert COLOUR.search(on_terminal(site({}), "report", "--last"))


@pytest.mark.parametrize(("term", "is_plain"), [("dumb", True), ("xterm", False)])
def test_a_terminal_that_cannot_redraw_gets_plain_progress(site, term, is_plain):
    output = on_terminal(site({}), "-i", "prod", "--yes", TERM=term)
    assert len(re.findall(r"(?m)^\S+: unreachable\r$", output)) == (2 if is_plain else 0)


@pytest.mark.parametrize(("term", "kind"), [("dumb", Lines), ("xterm", Bars)])
def test_a_bundles_progress_suits_the_terminal_too(monkeypatch, term, kind):
    monkeypatch.setenv("TERM", term)
    monkeypatch.setattr(Console, "is_terminal", True)
    assert type(terminal_reporter()) is kind


@pytest.mark.parametrize(
    "arguments", ["explain", "explain gpu-xid", "report --from-run " + "a/" * 30]
)
def test_entries_and_errors_fit(tmp_path, arguments):
    output = on_terminal(tmp_path, *arguments.split())
    assert (too_wide(output), "gpu-xid" in output or "Fix: " in output) == ([], True)


def test_version(tmp_path):
    assert metadata.version("gpu-provision") in on_terminal(tmp_path, "--version")
