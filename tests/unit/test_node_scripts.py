"""The scripts that run on nodes. Here they only read this machine."""

import ast
import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from provisioner.errors import ParseError
from provisioner.node import docker, system
from provisioner.stages import script
from provisioner.survey.facts import parse_survey
from provisioner.survey.raw import Survey, shaped
from tests.command import ROOT


def survey_here(python):
    done = subprocess.run(
        ["sh", "-c", "printf 'Welcome {'; " + script.command(python)],
        input=script.script("collector", "survey", {}),
        capture_output=True,
        check=True,
    )
    return parse_survey(shaped(Survey, script.answer(done.stdout.decode())))


@pytest.mark.parametrize("path", sorted((ROOT / "provisioner/node").glob("*.py")), ids=str)
def test_the_syntax_is_python_3_6(path):
    assert ast.parse(path.read_text(), feature_version=(3, 6)).body


def test_the_survey_is_read_past_a_banner():
    assert survey_here(sys.executable).kernels.running == os.uname().release


def test_the_survey_runs_on_python_3_6():
    python = os.environ.get("PYTHON36") or shutil.which("python3.6")
    if not python or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip("set PYTHON36 to a Python 3.6")
    assert survey_here(python).kernels.running == os.uname().release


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
