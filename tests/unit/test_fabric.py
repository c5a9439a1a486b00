"""Big machines: what cases cannot show, a second plan and the parsers' refusals."""

import subprocess

import pytest

from provisioner.catalog import load_catalog
from provisioner.errors import ParseError
from provisioner.planning.gpu.mig import script
from provisioner.planning.model import Node
from provisioner.planning.plan import plan_node
from provisioner.settings.validate import validate
from provisioner.survey.fabric import parse_limit, parse_mig_table
from provisioner.survey.facts import parse_survey
from provisioner.survey.raw import Survey
from provisioner.survey.sections import Command
from tests.unit import nodes
from tests.unit.pipeline import plan_cases

MIG = "<mig_mode><current_mig>Enabled</current_mig></mig_mode>"
DEVICE = "<mig_devices><mig_device/></mig_devices>"
INSTANCE = "|   0  MIG 7g.80gb          0        0          0:8     |\n"


def test_a_machine_with_all_of_it_converges_and_notices_a_lost_layout(store):
    def plan(**collected):
        fabric = {"adapters": ["mlx5_0"], "mig_instances": {"stdout": INSTANCE}}
        collected |= {"fabric": fabric, "packages": {"datacenter-gpu-manager-4-cuda13": "4.4.1"}}
        settings = {"provision_mig": {0: ["7g.80gb"]}, "provision_dcgm": True}
        plan_cases(store, {"gpu01": {"node": "hgx", "collected": collected, "settings": settings}})
        return store.load("gpu01").plan

    step = plan(smi={"extra": MIG + DEVICE}).steps.fabric
    done = {
        "files": {file.path: file.content.removesuffix("\n") for file in step.files},
        "units": dict.fromkeys(step.enable, "active enabled"),
    }
    assert plan(**done, smi={"extra": MIG + DEVICE}).changes == ()

    # From Hopper on, a reboot also turns the mode off.
    lost = plan(**done, smi={"extra": MIG.replace("Enabled", "Disabled")})
    assert [finding.code for finding in lost.repairs] == ["mig-layout-lost"]


@pytest.mark.parametrize(("driver", "managed"), [("vfio-pci", False), ("nvidia-nvswitch", True)])
def test_switches_that_a_virtual_machine_has_are_left_alone(driver, managed):
    survey = nodes.survey("hgx", {"units": {"nvidia-fabricmanager.service": "inactive disabled"}})
    for switch in survey["pci"][8:]:
        switch["driver"] = f"../../drivers/{driver}"
    facts = parse_survey(Survey.model_validate(survey))
    assert bool(plan_node(Node(validate({}), facts, load_catalog())).changes) == managed


def test_the_mig_script_reports_each_gpu_that_failed(tmp_path):
    smi = tmp_path / "nvidia-smi"
    smi.write_text(
        '#!/bin/sh\ncase "$*" in *mig.mode*) echo Enabled ;; *-cgi*) echo "no room: $5"; exit 23 ;;'
        " *) exit 6 ;; esac\n"
    )
    for name in ("systemctl", "nvidia-ctk"):
        (tmp_path / name).write_text("#!/bin/sh\nexit 3\n")
    for program in tmp_path.iterdir():
        program.chmod(0o755)
    text = script({0: ("4g.20gb", "1g.5gb+me"), 3: ("7g.40gb",)}).content
    run = subprocess.run(
        ["sh", "-c", text],
        env={"PATH": f"{tmp_path}:/usr/bin:/bin"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1
    assert "GPU 0: no room: 4g.20gb,1g.5gb+me GPU 3: no room: 7g.40gb" in run.stdout


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        (Command(stdout=INSTANCE), {0: ("7g.80gb",)}),
        (Command(status=6, stdout="No GPU instances found: Not Found"), {}),
        (Command(stdout=INSTANCE[:12]), None),
        (Command(status=None), None),
    ],
)
def test_no_answer_is_not_read_as_no_instances(listing, expected):
    assert parse_mig_table(listing) == expected


def test_garbled_profiles_and_limits_are_refused():
    with pytest.raises(ParseError, match="MIG profile"):
        parse_mig_table(Command(stdout=INSTANCE.replace("80gb", "0gb")))
    with pytest.raises(ParseError, match="locked memory"):
        parse_limit("Max locked memory         8388")
