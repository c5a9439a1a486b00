"""Converged nodes whose engine, toolkit or CDI spec is broken in a known way."""

import pytest

from tests.e2e import faults

CONTAINERD = ("-e", "provision_engine=containerd")
CONSENT = ("--yes", "--reboot")
CRI = 'plugins."io.containerd.grpc.v1.cri"'


def test_a_lost_runtime_a_stale_spec_and_lost_links_heal_in_one_run(site):
    (node,) = site.boot("converged")
    node.run(
        "echo {} >/etc/docker/daemon.json; systemctl restart docker; rm -r /dev/char; "
        "sed -i s/595.71.05/590.48.01/ /var/run/cdi/nvidia.yaml"
    )
    plan = site.provision("plan")
    named = {finding["code"] for finding in plan.nodes["gpu01"]["findings"]}
    assert {"runtime-not-registered", "cdi-spec-stale", "reload-strips-gpus"} <= named, plan
    run = site.provision()
    assert (run.states, run.nodes["gpu01"]["findings"]) == ({"gpu01": "changed"}, []), run
    node.run("test -c /dev/char/$(stat -c %Hr:%Lr /dev/nvidia0)")


@pytest.mark.parametrize(
    ("unit", "fault"),
    [
        ("docker", "echo {} >/etc/docker/daemon.json; systemctl restart docker"),
        ("nvidia-persistenced", "systemctl restart $unit; systemctl stop $unit"),
    ],
    ids=["engine", "service"],
)
def test_a_unit_at_systemds_limit_of_starts_is_started_all_the_same(site, unit, fault):
    (node,) = site.boot("converged")
    node.run(
        f"unit={unit}; folder=/etc/systemd/system/$unit.service.d; mkdir -p $folder; "
        "cat >$folder/limit.conf; systemctl daemon-reload; systemctl reset-failed $unit; " + fault,
        input="[Unit]\nStartLimitIntervalSec=1h\nStartLimitBurst=1\n",
    )
    run = site.provision()
    assert run.states == {"gpu01": "changed"}, run
    node.run(f"systemctl is-active {unit}")


def test_a_watch_that_gave_up_on_a_broken_driver_is_revived(site):
    (node,) = site.boot("converged")
    watch = "nvidia-cdi-refresh.path"
    node.run(
        "mount --bind /bin/false /usr/bin/nvidia-smi; rm /var/run/cdi/nvidia.yaml; "
        f"timeout 120 sh -c 'until systemctl is-failed {watch}; do touch /usr/bin/nvidia-ctk; "
        "sleep 0.2; done' && systemctl stop nvidia-cdi-refresh.service && "
        "umount /usr/bin/nvidia-smi"
    )
    run = site.provision()
    assert (run.states, run.changes("gpu01")) == ({"gpu01": "changed"}, ["cdi-spec"]), run
    assert node.run(f"systemctl is-active {watch}", check=False).stdout == "active\n"


def test_a_toolkit_library_that_moved_on_is_brought_back(site):
    (node,) = site.boot("converged")
    node.run(
        "cd /root; rm /etc/apt/preferences.d/*toolkit*; apt-get download -q "
        "libnvidia-container1=1.20.0-1; dpkg -i libnvidia-container1*.deb"
    )
    faults.heals(site, node, "toolkit-version-skew")
    assert node.run("dpkg-query -Wf '${Version}' libnvidia-container1").stdout == "1.19.1-1"


def test_a_docker_that_is_down_for_a_repeated_flag_is_explained(site):
    (node,) = site.boot("converged")
    node.run(
        """echo 'DOCKER_OPTS="--log-level=warn"' >>/etc/default/docker; """
        """sed -i '1a "log-level": "warn",' /etc/docker/daemon.json; systemctl stop docker"""
    )
    assert node.run("systemctl start docker", check=False).returncode != 0
    node.run("systemctl stop docker.socket docker")
    finding = faults.is_left_untouched(site, node, "docker-config-conflict", *CONSENT)
    assert '"log-level" (--log-level)' in finding["message"]


def test_a_snap_beside_docker_is_refused(site):
    (node,) = site.boot("converged")
    node.run("mkdir -p /snap/bin; ln -s /usr/bin/docker /snap/bin/docker")
    faults.is_left_untouched(site, node, "docker-snap", *CONSENT)


def test_what_only_the_operator_can_change_gets_a_warning(site, lab):
    (node,) = site.boot("converged")
    image = lab.services.test_image
    node.run(
        "sed -i 's/^#no-cgroups.*/no-cgroups = true/' /etc/nvidia-container-runtime/config.toml; "
        f"docker tag {image} determinedai/determined-agent:0.38.1; "
        "docker run --detach --init --network none --gpus all "
        "--env NVIDIA_DRIVER_CAPABILITIES=utility determinedai/determined-agent:0.38.1 sleep 3600"
    )
    faults.is_left_untouched(site, node, "no-cgroups-conflict", *CONSENT, state="ok")
    codes = site.provision("plan").codes("gpu01")
    assert codes == ["determined-no-gpu", "no-cgroups-conflict"]


def test_a_drop_in_that_containerd_never_reads_is_made_up_for(site):
    (node,) = site.boot("converged")
    node.run(
        "mkdir /etc/containerd/config.d; cat >/etc/containerd/config.d/99-nvidia.toml",
        input=f"version = 2\n[{CRI}.containerd.runtimes.nvidia.options]\n"
        'BinaryName = "/usr/bin/nvidia-container-runtime"\n',
    )
    theirs = node.run("cat /etc/containerd/config.toml").stdout
    faults.heals(site, node, "containerd-config-ignored", *CONTAINERD)
    assert node.run("cat /etc/containerd/config.toml.*~").stdout == theirs
    assert set(theirs.splitlines()) < set(node.run("cat /etc/containerd/*.toml").stdout.split("\n"))


SYSTEMD_RUNC = (
    f'[{CRI}.containerd.runtimes.runc]\nruntime_type = "io.containerd.runc.v2"\n'
    f"[{CRI}.containerd.runtimes.runc.options]\nSystemdCgroup = true\n"
)
# A command that writes a config, and a line that the merged config must still have afterwards.
CONFIGS = {
    "none": ("rm config.toml", 'default_runtime_name = "runc"'),
    "containerd.io": (
        """echo 'disabled_plugins = ["cri"]' >config.toml""",
        "disabled_plugins = []",
    ),
    "version 1": (
        """printf '[plugins.cri]\\nsandbox_image = "mine"\\n' >config.toml""",
        'sandbox_image = "mine"',
    ),
    "all defaults": (
        "containerd config default | sed '/SystemdCgroup/s/false/true/' >config.toml",
        "SystemdCgroup = true",
    ),
    "a drop-in": (
        """printf 'version = 2\\nimports = ["conf.d/*.toml"]\\n' >config.toml; mkdir conf.d; """
        f"echo 'version = 2\n{SYSTEMD_RUNC}' >conf.d/site.toml",
        "SystemdCgroup = true",
    ),
}


@pytest.mark.slow
def test_every_shape_of_containerds_config_takes_the_runtime_and_keeps_the_rest(site):
    (node,) = site.boot("converged")
    for shape, (command, kept) in CONFIGS.items():
        node.run(f"cd /etc/containerd; {command}; systemctl restart containerd")
        run = site.provision(*CONTAINERD)
        assert run.states == {"gpu01": "changed"}, (shape, run)
        dump = node.run("containerd config dump").stdout
        # Twice where the nvidia runtime must have it as runc does.
        assert dump.count(kept) == (2 if "Cgroup" in kept else 1), (shape, dump)


@pytest.mark.slow
def test_a_containerd_that_dies_of_its_new_config_gets_the_old_one_back(site):
    (node,) = site.boot("converged")
    node.run(
        "mkdir -p /etc/systemd/system/containerd.service.d; "
        "cat >/etc/systemd/system/containerd.service.d/picky.conf; systemctl daemon-reload",
        input="[Service]\nExecStartPre=sh -c '! grep nvidia /etc/containerd/config.toml'\n",
    )
    state = "cat /etc/containerd/config.toml; systemctl is-active containerd"
    before = node.run(state).stdout
    run = site.provision(*CONTAINERD)
    assert "earlier config is back" in run.nodes["gpu01"]["findings"][0]["message"], run
    assert node.run(state).stdout == before


@pytest.mark.slow
def test_an_image_is_judged_by_its_digest_and_its_cuda(site, lab):
    (node,) = site.boot("converged")
    image = lab.services.test_image
    pinned = node.run(f"docker inspect -f '{{{{index .RepoDigests 0}}}}' {image}").stdout.strip()
    node.run(f"docker save -o /root/saved {image}; docker rmi {image}; docker load -i /root/saved")
    faults.named(site, node, "image-digest-lost", "-e", f"provision_test_image={pinned}")

    node.run(
        f"docker commit -c 'ENV NVIDIA_REQUIRE_CUDA=cuda>=13.4' $(docker create {image}) newer:1"
    )
    faults.is_left_untouched(
        site, node, "image-needs-newer-driver", "-e", "provision_test_image=newer:1"
    )


@pytest.mark.slow
def test_an_older_engines_spec_and_the_links_come_back_at_boot(site):
    (node,) = site.boot("converged")
    node.run(
        "cat >/usr/local/bin/containerd; chmod +x /usr/local/bin/containerd",
        input='#!/bin/sh\n[ "$1" = --version ] && echo containerd 1.7.12 && exit\n'
        'exec /usr/bin/containerd "$@"\n',
    )
    faults.heals(site, node, "cdi-spec-too-new", *CONTAINERD)
    node.reboot()
    node.run("systemctl is-system-running --wait", check=False)
    node.run("test -c /dev/char/$(stat -c %Hr:%Lr /dev/nvidia0)")
    for unit in ("provision-nvidia-devices", "nvidia-cdi-refresh"):
        spec = node.run(f"rm /run/cdi/*; systemctl restart {unit}; cat /run/cdi/*").stdout
        assert "cdiVersion: 0.5.0" in spec
