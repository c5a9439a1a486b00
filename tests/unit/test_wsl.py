import pytest

from plugins.modules.wsl_boot import with_script
from provisioner.builder.describe import describe
from provisioner.node import wsl
from provisioner.runner.inventory import means_this_machine
from provisioner.runner.options import Options
from provisioner.survey.origins import Origins
from tests.unit.pipeline import plan_cases


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "[boot]\ncommand = /s\n"),
        ("[user]\ndefault=me", "[user]\ndefault=me\n[boot]\ncommand = /s\n"),
        ("[Boot]\r\n#command=x\r\n", "[Boot]\r\ncommand = /s\r\n#command=x\r\n"),
        ('[boot]\ncommand="a #1" & # mine\n', '[boot]\ncommand=/s; "a #1" & # mine\n'),
        ("[boot]\ncommand = # none\n", "[boot]\ncommand = /s # none\n"),
        ("[boot]\n[x]\n[boot]\ncommand=a\n", "[boot]\n[x]\n[boot]\ncommand=/s; a\n"),
        ("[boot]\n[x]\ncommand=a\n", "[boot]\ncommand = /s\n[x]\ncommand=a\n"),
    ],
)
def test_the_boot_command_keeps_the_users_lines(before, after):
    assert with_script(before, "/s") == after
    assert with_script(after, "/s") == after
    assert ("/s" in wsl.boot_command(before), "/s" in wsl.boot_command(after)) == (False, True)


@pytest.mark.parametrize(
    ("source", "options", "variables", "local"),
    [
        ("localhost,", {}, {"provision_engine": "podman"}, True),
        ("localhost,gpu01.example", {}, {}, False),
        ("/site/localhost", {}, {}, False),
        ("localhost,", {"connection": "ssh"}, {}, False),
        ("localhost,", {"user": "ops"}, {}, False),
        ("localhost,", {}, {"ansible_port": 2222}, False),
        ("localhost,", {}, {"ansible_host": "gpu01.example"}, False),
    ],
)
@pytest.mark.parametrize("in_wsl", [True, False])
def test_localhost_is_this_machine_in_wsl_unless_a_login_is_described(
    monkeypatch, in_wsl, source, options, variables, local
):
    monkeypatch.setattr(wsl, "is_wsl", lambda: in_wsl)
    meant = means_this_machine(Options(**options), (source,), {"localhost": variables})
    assert meant is (local and in_wsl)


@pytest.mark.parametrize("name", ["ANSIBLE_REMOTE_USER", "ANSIBLE_PRIVATE_KEY_FILE"])
def test_ansibles_config_can_describe_the_login(monkeypatch, name):
    monkeypatch.setattr(wsl, "is_wsl", lambda: True)
    monkeypatch.setenv(name, "ops")
    assert not means_this_machine(Options(), ("localhost,",), {"localhost": {}})


def test_only_graphics_processes_are_left_out_of_the_report(tmp_path, monkeypatch):
    processes = "".join(
        f"<process_info><type>{kind}</type><process_name>{name}</process_name></process_info>"
        for kind, name in (("C", "python3"), ("G", "Xwayland"), ("C+G", "blender"))
    )
    program = tmp_path / "nvidia-smi"
    program.write_text(f"#!/bin/sh\necho '{processes}'\n")
    program.chmod(0o755)
    monkeypatch.setattr(wsl, "SMI", str(program))
    said = wsl.report(20)["stdout"]
    assert [name in said for name in ("python3", "Xwayland", "blender")] == [True, False, True]


@pytest.mark.parametrize("desktop_runs", [True, False])
def test_the_survey_wakes_no_docker_of_the_distributions_own(tmp_path, monkeypatch, desktop_runs):
    (tmp_path / "docker").symlink_to(tmp_path / "docker-desktop")
    if desktop_runs:
        (tmp_path / "docker-desktop").touch()
    asked = []
    monkeypatch.setattr(wsl, "CLIENT", str(tmp_path / "docker"))
    monkeypatch.setattr(wsl, "has_program", lambda name: name == "dockerd")
    monkeypatch.setattr(wsl, "_desktop_info", lambda: asked.append(True))
    wsl.collect({"docker": {"running": False}})
    assert bool(asked) is desktop_runs


def test_a_request_asks_for_neither_driver_nor_kernel(store):
    settings = {"provision_driver_version": 595, "provision_kernel_version": "latest"}
    plan_cases(store, {"pc": {"node": "wsl", "settings": settings}})
    (group,) = describe({"pc": (store.load("pc").node(), Origins())})
    (kind,) = group.nodes
    assert kind.settings["driver_source"] == "none"
    assert kind.settings.keys().isdisjoint({"driver_version", "kernel_version"})
    assert (kind.gpus, kind.packages, kind.kernel_packages) == (("2786",), (), {})
