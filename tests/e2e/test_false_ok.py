"""A node that does not work is not called well by a plan."""

from tests import fleet
from tests.command import provision
from tests.lab import faults

UNBUILD = f"""
systemctl stop nvidia-persistenced; modprobe -r nvidia-uvm nvidia
dkms unbuild nvidia/{fleet.DRIVER}
"""


def test_a_plan_fails_a_node_without_its_module_and_one_that_has_computed_wrongly(site):
    unbuilt, wrong = site.boot("converged", "converged")
    unbuilt.run(UNBUILD)
    faults.miscompute(wrong, 1)
    assert site.provision("verify", "-l", wrong.name).codes(wrong.name) == ["gpu-computes-wrongly"]

    plan = provision("plan", "-i", "lab", cwd=site.folder)
    assert plan.status == 1, plan
    assert "gpu01: error [module-not-built]" in plan.stdout, plan
    assert "gpu02: error [verification-failed]" in plan.stdout, plan
    (row,) = (line for line in plan.stdout.splitlines() if line.startswith("gpu01  "))
    assert fleet.DRIVER not in row

    faults.repair(wrong)
    run = site.provision()
    assert run.states == {"gpu01": "changed", "gpu02": "ok"}, run
    assert site.provision("plan").status == 0
