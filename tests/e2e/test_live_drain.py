"""Work that no scheduler owns, and the operator's own commands."""

import json
import shlex

import pytest

from tests.e2e.probes import boot_id, docker_pid

JOB = "systemd-run --unit job sh -c 'exec sleep 1h </dev/nvidia0'"
UPGRADE = ("--upgrade", "--yes", "--reboot")
TOKEN = "s3cr3t-t0ken-of-the-site"


def said(result, code, name="gpu01"):
    (found,) = (each for each in result.nodes[name]["findings"] if each["code"] == code)
    return f"{found['message']} {found['fix']}"


def lose_the_runtime(node, config="{}"):
    node.run("cat >/etc/docker/daemon.json", input=config)
    node.run("systemctl reset-failed docker && systemctl restart docker")


def start(node, lab, name, options=""):
    image = lab.services.test_image
    node.run(f"docker run -d --init --network none --name {name} {options} {image} sleep 3600")


def configuration(node):
    return node.run("find /etc -type f -exec sha256sum {} +").stdout


def running(node):
    return node.run("docker ps --format '{{.Names}}'").stdout.split()


def test_a_gpu_process_is_named_and_waited_for_and_ended_only_by_force(site):
    (node,) = site.boot("converged")
    node.run(JOB)
    pid = node.run("systemctl show --value -p MainPID job").stdout.strip()
    job, booted = f"the GPU process sleep (pid {pid})", boot_id(node)

    plan = site.provision("plan", "--upgrade")
    assert plan.changes("gpu01")[0] == "drain", plan
    assert job in said(plan, "drain-waits")

    late = site.provision(*UPGRADE, "--drain-timeout", "5")
    assert (late.status, late.states) == (3, {"gpu01": "pending"}), late
    assert job in said(late, "drain-timeout")
    assert f"gpu01: Waiting for {job}" in late.stderr
    assert node.run("systemctl is-active job").stdout == "active\n"
    assert boot_id(node) == booted
    assert site.provision("plan").states == {"gpu01": "ok"}

    forced = site.provision(*UPGRADE, "--drain-timeout", "1", "--force")
    assert forced.states == {"gpu01": "changed"}, forced
    assert job in said(forced, "work-ended")
    assert node.run("systemctl is-active job", check=False).returncode


def test_only_containers_that_an_engine_restart_would_end_are_waited_for(site, lab):
    (node,) = site.boot("converged")
    lose_the_runtime(node)
    start(node, lab, "notebook")
    pid, before = docker_pid(node), configuration(node)
    late = site.provision("--yes", "--drain-timeout", "2")
    assert "the container notebook" in said(late, "drain-timeout"), late
    assert (docker_pid(node), running(node)) == (pid, ["notebook"])
    assert configuration(node) == before

    lose_the_runtime(node, '{"live-restore": true}')
    start(node, lab, "survivor")
    pid = docker_pid(node)
    result = site.provision("--yes", "--drain-timeout", "2")
    assert result.states == {"gpu01": "changed"}, result
    assert docker_pid(node) != pid
    assert running(node) == ["survivor"]


@pytest.fixture
def batch(site):
    """A node of a scheduler that provision does not know, whose state is a file."""
    (site.node,) = site.boot("converged")
    site.node.run("cp /bin/sleep /root/pbs_mom && systemd-run /root/pbs_mom 1h")
    lose_the_runtime(site.node)
    site.log = site.folder / "calls"

    def run(*arguments, drain="", resume=""):
        call = f'token={TOKEN}; echo "%s $PROVISION_HOST" >>{site.log}\n%s'
        commands = {
            "provision_drain_command": call % ("drain", drain),
            "provision_resume_command": call % ("resume", resume),
        }
        site.log.write_text("")
        (site.inventory / "commands.json").write_text(json.dumps({"all": {"vars": commands}}))
        return site.provision(*arguments), site.log.read_text().splitlines()

    site.run = run
    return site


def test_an_unknown_scheduler_needs_commands_which_stay_secret(batch):
    unable = batch.provision("plan")
    assert unable.states == {"gpu01": "blocked"}, unable
    assert "pbs_mom" in said(unable, "drain-impossible")

    plan, calls = batch.run("plan")
    assert (plan.changes("gpu01")[-1], calls) == ("resume", []), plan

    pid = docker_pid(batch.node)
    refused, calls = batch.run("--yes", "-vvv", drain='echo "no such $token" >&2; exit 3')
    assert refused.states == {"gpu01": "blocked"}, refused
    assert "status 3: no such [hidden]" in said(refused, "drain-impossible")
    assert calls == ["drain gpu01", "resume gpu01"]

    late, calls = batch.run("--yes", "--drain-timeout", "2", drain="sleep 600")
    assert (late.codes("gpu01"), calls) == (["drain-timeout"], ["drain gpu01", "resume gpu01"])
    assert docker_pid(batch.node) == pid

    stuck, _ = batch.run("--yes", resume="exit 1")
    assert stuck.states == {"gpu01": "failed"}, stuck
    assert "resume" not in stuck.nodes["gpu01"]["applied"]
    assert batch.run("verify")[0].codes("gpu01") == ["node-still-drained"]

    done, calls = batch.run()
    assert (done.nodes["gpu01"]["applied"], calls) == (["resume"], ["resume gpu01"]), done
    assert (done.status, done.codes("gpu01")) == (0, [])
    assert batch.run("plan")[0].states == {"gpu01": "ok"}

    kept = [path for path in (batch.folder / "provision").rglob("*") if path.is_file()]
    assert kept
    assert TOKEN not in refused.stdout + refused.stderr
    assert [path for path in kept if TOKEN.encode() in path.read_bytes()] == []


def test_a_node_that_the_command_finds_drained_stays_so(batch):
    result, calls = batch.run("--yes", drain="exit 10")
    assert (result.states, calls) == ({"gpu01": "changed"}, ["drain gpu01"]), result
    assert "already out of service" in said(result, "drained-by-another")


def test_a_node_that_waits_for_its_work_does_not_keep_the_only_fork(site):
    """gpu02 comes first in its batch, and its job ends only once gpu03 has its new driver."""
    _, waiting, idle = site.boot(*["converged"] * 3)
    waiting.run(JOB)
    end_job = shlex.join([*waiting.ssh_argv(), "systemctl stop job"])
    commands = {"provision_drain_command": "true", "provision_resume_command": "true"}
    own = dict.fromkeys(site.names, commands)
    own[idle.name] = commands | {"provision_resume_command": end_job}
    site.lab.write_inventory(site.inventory, site.names, own)
    result = site.provision(*UPGRADE, "--batch", "2", "--forks", "1", "--drain-timeout", "400")
    assert (result.status, set(result.states.values())) == (0, {"changed"}), result
    assert "gpu02: Waiting for the GPU process" in result.stderr
