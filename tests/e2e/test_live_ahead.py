"""The new module is built while a node serves, and its install takes it only if it still fits."""

import shlex

from tests.e2e.probes import builds, left_of_builds
from tests.e2e.test_rollout import NEWER, schedule
from tests.fleet import DRIVER
from tests.lab import faults

UPGRADE = ("--yes", "-e", f"provision_driver_version={NEWER}")
AHEAD, AT_INSTALL = "19 /var/cache/provision-modules/", "0 /var/lib/dkms/"


def kinds(node):
    return [next(k for k in (AHEAD, AT_INSTALL) if line.startswith(k)) for line in builds(node)]


def test_an_rpm_s_module_is_built_ahead_and_signed_at_its_install(site):
    (node,) = site.boot("converged", os="rocky9")
    schedule(site, [node])
    result = site.provision(*UPGRADE)
    assert (result.status, result.states) == (0, {"gpu01": "changed"}), result
    assert (kinds(node), left_of_builds(node)) == ([AHEAD], "")
    signatures = node.run("modinfo -F sig_key nvidia nvidia-uvm").stdout
    assert signatures.strip()


def test_the_install_builds_by_itself_where_the_early_build_cannot_serve(site):
    nodes = changed, failing, unasked = site.boot(*["converged"] * 3)
    schedule(site, nodes)
    # As a hook that installs OFED would, between the two builds.
    ofed = (
        "mkdir -p /usr/src/ofa_kernel/default; echo x >/usr/src/ofa_kernel/default/Module.symvers"
    )
    (site.folder / "ofed.yml").write_text(f"- ansible.builtin.raw: {ofed}\n")
    failing.run("mkdir /var/cache/provision-modules; mount -t tmpfs x $_")
    for name, text in (
        ("gpu01", f"provision_pre_tasks: {site.folder}/ofed.yml"),
        ("gpu03", "provision_prepare_ahead: false"),
    ):
        (site.inventory / "host_vars").mkdir(exist_ok=True)
        (site.inventory / f"host_vars/{name}.yml").write_text(text)
    result = site.provision(*UPGRADE)
    assert (result.status, set(result.states.values())) == (0, {"changed"}), result
    assert [kinds(each) for each in nodes] == [[AHEAD, AT_INSTALL], [AT_INSTALL], [AT_INSTALL]]
    assert "/usr/src/ofa_kernel" in changed.run("modinfo -F ofed nvidia-peermem").stdout
    noted = [
        name
        for name, each in result.nodes.items()
        if any(finding["code"] == "module-not-built-ahead" for finding in each["findings"])
    ]
    assert noted == ["gpu02"]
    assert left_of_builds(unasked) == ""


def test_a_node_that_the_rollout_never_comes_to_keeps_its_driver_and_no_build(site):
    nodes = canary, later = site.boot("converged", "converged")
    calls = schedule(site, nodes)
    faults.miscompute(canary, 0)
    result = site.provision(*UPGRADE)
    assert result.states["gpu02"] == "skipped", result
    assert (kinds(later), left_of_builds(later)) == ([AHEAD], "")
    assert "gpu02" not in calls.read_text()
    assert DRIVER in later.run("nvidia-smi; dkms status").stdout
    assert NEWER not in later.run("dkms status; ls /usr/src").stdout


def test_the_test_image_comes_before_the_drain_and_no_download_is_repeated(site):
    (node,) = site.boot("converged")
    image, seen = site.lab.services.test_image, site.folder / "seen"
    node.run(f"docker image rm {image}")
    ssh = shlex.join(node.ssh_argv())
    settings = {
        "provision_drain_command": f"{ssh} docker image ls --quiet {image} >{seen}",
        "provision_resume_command": "true",
    }
    site.lab.write_inventory(site.inventory, site.names, {node.name: settings})
    counting = '#!/bin/sh\necho "$*" >>/run/apt-calls\nexec /usr/bin/apt-get "$@"\n'
    node.run("cat >/usr/local/bin/apt-get && chmod +x /usr/local/bin/apt-get", input=counting)
    result = site.provision(*UPGRADE)
    assert (result.status, result.states) == (0, {"gpu01": "changed"}), result
    assert seen.read_text().strip()
    assert node.run("cat /run/apt-calls").stdout.count("--download-only") == 1
