"""A Docker that users can type `docker run --gpus all` at, and none where nobody asked for one."""

import json

from tests.e2e import faults

DAEMON = "/etc/docker/daemon.json"
DRIVER = "docker info --format '{{.CgroupDriver}}'"


def test_a_new_docker_has_its_client_and_containers_that_systemd_does_not_manage(site, lab):
    (node,) = site.boot("bare", os="ubuntu2404")
    run = site.provision("--reboot")
    assert run.states == {"gpu01": "changed"}, run
    assert node.run(DRIVER).stdout == "cgroupfs\n"
    node.run(f"docker run -d --name train --gpus all {lab.services.test_image} sleep 600")
    # The lab has no device cgroups to lose. A reload rewrites only those of systemd's own units.
    assert node.run("systemctl list-units --no-legend 'docker-*.scope'").stdout == ""
    assert "GPU 0" in node.run("systemctl daemon-reload; docker exec train nvidia-smi -L").stdout


def test_an_adopted_docker_gets_its_client_and_leaves_systemds_cgroups(site):
    (node,) = site.boot("converged")
    config = json.loads(node.run(f"cat {DAEMON}").stdout)
    theirs = config | {"exec-opts": ["native.cgroupdriver=systemd"], "labels": ["rack=7"]}
    node.run(f"cat >{DAEMON}; systemctl restart docker", input=json.dumps(theirs))
    node.run("dpkg --remove docker-cli")

    verify = site.provision("verify")
    assert "docker-client-missing" in verify.codes("gpu01"), verify
    assert "test-image-unavailable" not in verify.codes("gpu01"), verify
    run = site.provision()
    assert run.states == {"gpu01": "changed"}, run
    assert run.changes("gpu01") == ["docker-client", "docker-config", "docker-restart"], run
    assert node.run(DRIVER).stdout == "cgroupfs\n"
    cgroupfs = {"exec-opts": ["native.cgroupdriver=cgroupfs"]}
    assert json.loads(node.run(f"cat {DAEMON}").stdout) == theirs | cgroupfs

    node.run("rm /usr/bin/docker")
    faults.heals(site, node, "docker-client-missing")

    # Only plain --gpus needs the hook.
    node.run("mount --bind /bin/false /usr/bin/nvidia-container-runtime-hook")
    verify = site.provision("verify")
    (failure,) = verify.nodes["gpu01"]["findings"]
    assert "(--gpus all)" in failure["message"], verify


def test_a_slurm_node_is_given_no_engine(site):
    (node,) = site.boot("bare")
    node.run("cp /bin/sleep /opt/slurmd; systemd-run --unit=scheduler /opt/slurmd 600")
    plan = site.provision("plan", "-e", "provision_drain_command=: provision_resume_command=:")
    assert "driver-install" in plan.changes("gpu01"), plan
    assert not [id for id in plan.changes("gpu01") if id.startswith(("docker", "toolkit"))], plan
    assert "engine-none" in [each["code"] for each in plan.nodes["gpu01"]["findings"]], plan
