"""An agent is disabled with `drain`, on the stand-ins of tests/platforms/determined."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.test_live_drain import said
from tests.e2e.test_platform_determined import ADMIN, AGENT, Cluster
from tests.lab.shell import wait_until


@pytest.fixture(scope="module")
def cluster(lab, tmp_path_factory):
    """The tests run in order."""
    site = Cluster(lab, tmp_path_factory.mktemp("determined"))
    try:
        site.start()
        site.describe(cpu_agents=0)
        site.settings["provision_determined_notebook"] = False
        first = site.provision()
        assert first.status == 0, first
        site.master = site.api()
        with site.master.session("admin", ADMIN):
            yield site
    finally:
        site.remove()


def enabled_slots(cluster):
    return [slot["enabled"] for slot in cluster.master.agents().get("gpu01", ())]


def modules(flavour):
    """A change that disturbs the node, and leaves the agent running until then."""
    return "--yes", "--reboot", "-e", f"provision_driver_modules={flavour}"


def test_a_task_is_waited_for_and_the_slots_come_back_as_they_were(cluster):
    master, node = cluster.master, cluster.gpu
    change = modules("proprietary")
    assert wait_until(lambda: enabled_slots(cluster), 60)
    config = {"environment": {"image": cluster.image}}
    id = master.ask("notebooks", {"config": config})["notebook"]["id"]

    def state():
        return master.ask(f"notebooks/{id}")["notebook"]["state"]

    assert wait_until(lambda: state() == "STATE_RUNNING", 90), state()
    master.ask("agents/gpu01/slots/1/disable", {})

    late = cluster.provision(*change, "--limit", "gpu01", "--drain-timeout", "3")
    assert late.states == {"gpu01": "pending"}, late
    assert f"the Determined task in container {id[:8]}" in said(late, "drain-timeout")
    assert (state(), enabled_slots(cluster)) == ("STATE_RUNNING", [True, False])

    with ThreadPoolExecutor() as pool:
        run = pool.submit(cluster.provision, *change)
        assert wait_until(lambda: run.done() or not any(enabled_slots(cluster)), 200)
        assert state() == "STATE_RUNNING"
        assert "Open Kernel" in node.run("cat /proc/driver/nvidia/version").stdout
        master.ask(f"notebooks/{id}/kill", {})
        result = run.result()
    assert result.states["gpu01"] == "changed", result
    assert enabled_slots(cluster) == [True, False]


def test_a_reboot_that_outlasts_the_masters_memory_does_not_end_the_drain(cluster):
    change = (*modules("open"), "--limit", "gpu01", "--no-rollback")
    failed = cluster.provision(*change, "-e", f"provision_test_image={cluster.image}-absent")
    assert "node-still-drained" in failed.codes("gpu01"), failed
    cluster.gpu.power_off()
    assert wait_until(lambda: "gpu01" not in cluster.master.agents(), 60)
    cluster.gpu.power_on()
    assert cluster.gpu.run(f"docker ps -q -f name={AGENT}").stdout == ""
    assert "gpu01" not in cluster.master.agents()

    result = cluster.provision(*change)
    assert result.status == 0, result
    assert enabled_slots(cluster) == [True, False]


def test_a_disabled_agent_stays_so_and_a_wrong_password_blocks(cluster):
    change = modules("proprietary")
    refused = cluster.provision(
        "plan", *change[2:], "--limit", "gpu01", admin_password="Not-the-passw0rd"
    )
    assert "refuses provision_determined_admin_password" in said(refused, "drain-impossible")

    cluster.master.ask("agents/gpu01/disable", {})
    result = cluster.provision(*change)
    assert result.states["gpu01"] == "changed", result
    assert "`det agent enable gpu01`" in said(result, "drained-by-another")
    assert enabled_slots(cluster) == [False, False]
