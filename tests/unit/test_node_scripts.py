"""The scripts that run on nodes. Here they only read this machine."""

import ast
import glob
import json
import os
import subprocess
import sys
import time

import pytest

from provisioner.errors import ParseError
from provisioner.node import collector, system, units
from provisioner.node.containers import docker
from provisioner.node.packages import dry_run, managers
from provisioner.stages import script
from provisioner.survey.facts import parse_survey
from provisioner.survey.raw import Survey, shaped
from tests.command import ROOT


def survey_here(python):
    done = subprocess.run(
        ["sh", "-c", "printf 'Welcome {'; " + script.command(python)],
        input=script.script(collector.survey, {}),
        capture_output=True,
        check=True,
    )
    return parse_survey(shaped(Survey, script.answer(done.stdout.decode())))


@pytest.mark.parametrize("path", sorted((ROOT / "provisioner/node").rglob("*.py")), ids=str)
def test_the_syntax_is_python_3_6(path):
    assert ast.parse(path.read_text(), feature_version=(3, 6)).body


@pytest.mark.parametrize("path", sorted((ROOT / "provisioner/node").rglob("[!_]*.py")), ids=str)
def test_a_script_is_sent_with_all_that_it_imports(path):
    needed = set()
    for each in ast.walk(ast.parse(path.read_text())):
        if isinstance(each, ast.ImportFrom) and each.module.startswith(script.PACKAGE):
            is_package = (ROOT / each.module.replace(".", "/")).is_dir()
            inner = {f"{each.module}.{alias.name}" for alias in each.names}
            needed |= inner if is_package else {each.module}
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
    assert needed <= dict(script.sources(name)).keys()


@pytest.mark.parametrize(
    "pattern",
    [
        "*",
        "a*a",
        "*.conf",
        ".*",
        "*/*",
        "*/a",
        "[0-9]*",
        "?",
        "a[",
        "*/",
        "*/*.c*f",
        "gone",
        "no/*",
    ],
)
def test_paths_match_as_with_glob(tmp_path, pattern):
    for name in ("a", "aa", "a[", ".hidden.conf", "1.conf", "d/a", "d/b.conf", "d/.c", ".e/a"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "gone").symlink_to("nowhere")
    whole = f"{tmp_path}/{pattern}"
    assert system.matches(whole) == sorted(glob.glob(whole))


def test_systemd_is_asked_once_and_a_units_command_stays_on_the_node(tmp_path, monkeypatch):
    asked = []

    def show(argv):
        asked.append(argv[4:])
        blocks = (f"Environment=TOKEN=hunter2-{name}\nId={name}\n" for name in argv[4:])
        return {"status": 0, "stdout": "\n".join(blocks), "stderr": ""}

    (tmp_path / "installed").touch()
    (tmp_path / "invocation:running").symlink_to("0123")
    monkeypatch.setattr(units, "FOLDERS", [str(tmp_path)])
    monkeypatch.setattr(units, "STARTED", f"{tmp_path}/invocation:")
    monkeypatch.setattr(units, "_shown", {})
    monkeypatch.setattr(units, "run", show)
    shown = units.states(["first", "absent", "installed", "running"])
    assert shown["stdout"] == "Id=first\n\nId=installed\n\nId=running\n"
    assert "hunter2-installed" in units.command("installed")
    assert asked == [["first", "installed", "running"]]


@pytest.mark.parametrize("manager", managers.Manager.__subclasses__())
def test_each_managers_sandbox_is_found_and_sent(monkeypatch, manager):
    monkeypatch.setattr(managers, "current", manager)
    assert dry_run.sandbox_class().__module__ in dict(script.sources(dry_run.__name__))


def test_the_survey_is_read_past_a_banner():
    assert survey_here(sys.executable).kernels.running == os.uname().release


def test_an_answer_that_is_cut_short_is_refused():
    with pytest.raises(ParseError):
        script.answer(f'\n{script.MARKER}{{"format": 1')


def test_a_command_that_hangs_costs_its_deadline():
    started = time.monotonic()
    assert system.run(["sh", "-c", "sleep 60 & sleep 60"], 0.2)["status"] is None
    assert time.monotonic() - started < 5


@pytest.mark.parametrize("login", ["me:hun@ter2", "me:hun/ter2", "token"])
def test_passwords_in_urls_stay_on_the_node(login):
    result = system.run(["echo", f"deb https://{login}@mirror.example/debian ./"])
    assert result["stdout"] == "deb https://mirror.example/debian ./\n"


def test_only_what_planning_needs_leaves_dockers_config(tmp_path, monkeypatch):
    config = {"proxies": {"http-proxy": "hunter2"}, "runtimes": {"kata": {"args": ["hunter2"]}}}
    (tmp_path / "daemon.json").write_text(json.dumps(config))
    monkeypatch.setattr(docker, "CONFIG", str(tmp_path / "daemon.json"))
    assert docker.collect_docker(None)["config"] == {"runtimes": ["kata"], "cdi": None}
