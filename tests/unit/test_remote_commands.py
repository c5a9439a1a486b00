"""doctor, exec and logs as commands, with a local connection or none."""

import json

import pytest

from provisioner.remote.doctor import judge_clock
from provisioner.report.remote import CHECKS, Examined, check_lines, visible
from tests.command import provision


def local(tmp_path, *arguments):
    return provision("exec", "-i", "a.example,b.example", "-c", "local", *arguments, cwd=tmp_path)


def test_several_words_reach_the_program_as_they_are(tmp_path):
    words = ("a b", "$HOME", "it's", "{{ 1 }}", "", "-l", "x\ny")
    result = local(tmp_path, "--json", "--", "printf", "<%s>", *words)
    assert result.status == 0, result
    assert {node["stdout"] for node in result.nodes.values()} == {"".join(f"<{w}>" for w in words)}


def test_one_word_is_a_line_and_124_is_only_a_status(tmp_path):
    result = local(tmp_path, "--json", "--", "echo a | tr a b; printf '\\377' >&2; exit 124")
    assert result.status == 1
    assert result.nodes["a.example"] == {
        "state": "failed",
        "findings": [],
        "status": 124,
        "stdout": "b\n",
        "stderr": "\\xff",
    }


@pytest.mark.parametrize(
    "arguments", [(), ("--",), ("--", " "), ("echo", "--limit", "a.example"), ("-b", "--", "id")]
)
def test_a_command_that_may_not_be_what_was_meant_is_refused(tmp_path, arguments):
    result = local(tmp_path, *arguments)
    assert (result.status, result.stdout) == (2, "")


def test_ssh_gets_ansibles_arguments_with_ansibles_precedence(tmp_path):
    """The program that stands for ssh only prints them."""
    program = tmp_path / "not-ssh"
    program.write_text('#!/bin/sh\n[ "$1" = -G ] && echo "$@" >&2; exit 1\n')
    program.chmod(0o755)
    (tmp_path / "ansible.cfg").write_text(
        "[defaults]\nremote_user=config\nremote_port=23\ntimeout=7\n"
        f"[ssh_connection]\nssh_args=-4\nssh_executable={program}\n"
    )
    (tmp_path / "hosts").write_text(
        "a.example\nb.example ansible_host=c.example ansible_user=own ansible_port=24 "
        "ansible_ssh_common_args=-6 ansible_ssh_extra_args=-a\nd.example ansible_connection=winrm\n"
    )
    flags = ("-u", "flag", "--ssh-common-args", "-x", "--json")
    result = provision("exec", "-i", "hosts", *flags, "--", "true", cwd=tmp_path)
    said = [node["findings"][0]["message"].partition(": ")[2] for node in result.nodes.values()]
    assert said[:2] == [
        '-G -T -4 -oPort=23 -oUser="flag" -oConnectTimeout=7 -x -- a.example',
        '-G -T -4 -oPort=24 -oUser="own" -oConnectTimeout=7 -6 -a -- c.example',
    ]
    assert result.codes("d.example") == ["connection-unsupported"]


def test_doctor_stops_at_a_controller_without_ssh(tmp_path):
    result = provision("doctor", "-i", "a.example,", "--json", cwd=tmp_path, env={"PATH": "/none"})
    findings = json.loads(result.stdout)["controller"]["findings"]
    assert (result.status, result.nodes, findings[0]["code"]) == (1, {}, "ssh-unusable")


def test_logs_refuses_a_file_that_it_cannot_write_before_any_node(tmp_path):
    result = provision("logs", "-i", "a.example,", "-o", "absent/a.tar.gz", cwd=tmp_path)
    assert (result.status, "--output" in result.stderr) == (2, True)


def test_a_nodes_text_cannot_drive_the_terminal():
    assert visible("a\tb\r\n\x1b[2J\x9b\rc\u202e é\n") == "a\tb\n\\x1b[2J\\x9b\\rc\\u202e é\n"


def test_doctors_table_fits_80_columns():
    def node(state):
        return Examined(state="ok", checks=dict.fromkeys(CHECKS, state))

    nodes = {"n" * 20: node("failed"), "m" * 60: node("ok"), "gpu1": node("warning")}
    assert max(len(line.plain) for line in check_lines(nodes)) <= 80


@pytest.mark.parametrize(
    ("offset", "severities"), [(-29, []), (30, ["warning"]), (299, ["warning"]), (-300, ["error"])]
)
def test_a_clock(offset, severities):
    assert [each.severity for each in judge_clock(offset)] == severities
