"""One bad node is named, with cause and fix, and stops no other."""

import time

import pytest

from tests.e2e.probes import files


def test_a_node_that_lost_a_gpu_fails_by_name_while_the_others_pass(site):
    _, quiet, loud = site.boot("converged", "converged", "converged")
    quiet.lose_gpu(1)
    loud.lose_gpu(0, loudly=True)
    assert quiet.run("nvidia-smi").returncode == 0
    for verb, state in (("apply", "blocked"), ("verify", "failed")):
        result = site.provision(verb)
        assert (result.status, result.states) == (
            1,
            {"gpu01": "ok", "gpu02": state, "gpu03": state},
        )
        for name, index in (("gpu02", 1), ("gpu03", 0)):
            node = result.nodes[name]
            assert result.codes(name) == ["gpu-missing"]
            assert node["gpus"][index]["pci_address"] in node["findings"][0]["message"]


def test_unreachable_nodes_are_reported_within_30_seconds(site):
    off, mute, _ = site.boot("bare", "bare", "converged")
    off.power_off()
    mute.run("kill -STOP $(systemctl show --value --property MainPID ssh)")
    started = time.monotonic()
    result = site.provision()
    assert time.monotonic() - started < 30
    assert result.states == {"gpu01": "unreachable", "gpu02": "unreachable", "gpu03": "ok"}
    assert (result.status, result.codes("gpu02")) == (1, ["node-unreachable"])


def test_a_node_whose_test_container_fails_is_not_ok_on_the_next_run_either(site):
    (node,) = site.boot("converged")
    node.run("printf '#!/bin/sh\\nexec runc \"$@\"\\n' >/usr/bin/nvidia-container-runtime")
    node.run("printf '#!/bin/sh\\n' >/usr/bin/nvidia-container-runtime-hook; rm /var/run/cdi/*")
    for changes in (["cdi-spec"], []):
        result = site.provision()
        assert (result.status, result.states) == (1, {"gpu01": "failed"}), result
        assert (result.changes("gpu01"), result.codes("gpu01")) == (
            changes,
            ["test-container-failed"] * 2,  # with the runtime named, and without
        )


def test_what_cannot_work_is_refused_before_any_change(site):
    nodes = site.boot("bare", "bare", "bare")
    reasons = {
        "gpu01": (f"provision_toolkit_repo_key_fingerprint: {'A' * 40}", "repo-key-mismatch"),
        "gpu02": ('provision_driver_version: "595.80"', "driver-unavailable"),
        "gpu03": ("provision_gpu_count: 2", "package-conflict"),
    }
    nodes[2].run(
        "printf 'Package: gcc\\nPin: version *\\nPin-Priority: -1\\n' >/etc/apt/preferences"
    )
    (site.inventory / "host_vars").mkdir()
    for name, (setting, _) in reasons.items():
        (site.inventory / "host_vars" / name).write_text(setting)
    before = [files(node) for node in nodes]
    result = site.provision("--reboot")
    assert (result.status, set(result.states.values())) == (1, {"blocked"}), result
    assert [result.codes(name) for name in reasons] == [[code] for _, code in reasons.values()]
    assert [files(node) for node in nodes] == before


@pytest.mark.faults
def test_a_failed_step_is_explained_and_a_later_run_finishes(site):
    _, node = site.boot("converged", "converged")
    node.run("dkms remove --all nvidia/595.71.05; dkms add nvidia/595.71.05")
    node.run("chmod -x $(realpath /usr/bin/as)")
    result = site.provision()
    assert (result.status, result.states) == (1, {"gpu01": "ok", "gpu02": "failed"}), result
    assert result.codes("gpu02") == ["module-not-built"]
    assert "cannot execute" in result.nodes["gpu02"]["findings"][0]["message"]

    node.run("chmod +x $(realpath /usr/bin/as)")
    assert site.provision().states == {"gpu01": "ok", "gpu02": "changed"}


@pytest.mark.faults
def test_a_config_that_docker_refuses_or_dies_of_is_not_left_in_place(site):
    refuses, dies = site.boot("converged", "converged")
    refuses.run("""echo '{"no-such-key": 1}' >/etc/docker/daemon.json""")
    dies.run(
        "echo {} >/etc/docker/daemon.json; mkdir /etc/systemd/system/docker.service.d; "
        "cat >/etc/systemd/system/docker.service.d/picky.conf; systemctl daemon-reload",
        input="[Service]\nExecStartPre=sh -c '! grep nvidia /etc/docker/daemon.json'\n",
    )
    result = site.provision()
    assert result.states == {"gpu01": "failed", "gpu02": "failed"}, result
    assert "no-such-key" in result.nodes["gpu01"]["findings"][0]["message"]
    assert refuses.run("cat /etc/docker/*").stdout == '{"no-such-key": 1}\n'
    assert "earlier config is back" in result.nodes["gpu02"]["findings"][0]["message"]
    assert (
        dies.run("cat /etc/docker/daemon.json; systemctl is-active docker").stdout == "{}\nactive\n"
    )


@pytest.mark.faults
def test_a_dpkg_that_was_killed_is_finished_by_the_next_run(site):
    (node,) = site.boot("converged")
    # Kill dpkg, apt and the login between two packages of the upgrade. The run logs in again.
    node.run(
        "cat >>/var/lib/dpkg/info/libcuda1.postrm; chmod +x /var/lib/dpkg/info/libcuda1.postrm",
        input="#!/bin/sh\n[ -e /cut ] && exit\ntouch /cut\n"
        "kill -KILL $(pidof apt-get dpkg sshd-session)\n",
    )
    first = site.provision("--upgrade", "--reboot")
    assert first.states == {"gpu01": "failed"}, first
    assert node.run("dpkg --audit", check=False).stdout

    second = site.provision("--upgrade", "--reboot")
    assert (second.states, second.changes("gpu01")[0]) == (
        {"gpu01": "changed"},
        "packages-finish",
    ), second
    assert "595.91.07" in node.run("nvidia-smi").stdout
    assert node.run("dpkg --audit").stdout == ""


@pytest.mark.faults
def test_when_apt_fails_the_earlier_pin_is_back(site):
    (node,) = site.boot("converged")
    pins = node.run("cat /etc/apt/preferences.d/*").stdout
    node.run("""echo 'DPkg::Pre-Invoke {"false";};' >/etc/apt/apt.conf.d/refuse""")
    result = site.provision("--upgrade", "--reboot", "--no-rollback")
    assert sorted(result.codes("gpu01")) == ["driver-library-mismatch", "step-failed"], result
    assert 'The step "Install the packages" failed: E: Problem executing' in result.stderr
    assert node.run("cat /etc/apt/preferences.d/*").stdout == pins
