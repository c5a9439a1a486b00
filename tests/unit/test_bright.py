"""Bright: planning for a software image, and what its nodes are compared with."""

import pytest

from provisioner.errors import ParseError
from provisioner.outcome import error
from provisioner.planning.platforms import Member
from provisioner.platforms.bright import apply as bright
from provisioner.platforms.bright.facts import parse_image
from provisioner.platforms.bright.plan import PLATFORM, check_against_image
from provisioner.settings.validate import InvalidSettings, validate
from provisioner.stages.outcomes import end_in_step
from tests.unit import nodes
from tests.unit.pipeline import plan_cases

KERNEL, NEWER = "6.12.10-amd64", "6.12.20-amd64"
BRIGHT = {"provision_platforms": ["bright"]}
IMAGE = {"provision_bright_image": "/cm/images/gpu"}
A100 = {"provision_bright_gpus": "20b0"}
UNITS = (
    "provision-nvidia-devices",
    "nvidia-persistenced",
    "docker",
    "nvidia-cdi-refresh",
    "provision-dev-char",
)


def evidence(**more):
    return {
        "unit_files": {"stdout": "".join(f"{unit}.service enabled enabled\n" for unit in UNITS)},
        "packages": {},
        "kernel": {"stdout": KERNEL},
        "sysinfo": {"node": {"stdout": "Number of GPUs     2"}},
    } | more


def image(settings=A100, like="bare", paths=None, **more):
    """As the chroot shows it: nothing is loaded or runs, and the kernel is the head node's."""
    chroot = {
        "gpus": [],
        "files": {"/proc/sys/kernel/osrelease": "5.15.0-head"},
        "paths": {"/cm/local/apps": 1, "/sys/module/nouveau/initstate": None} | (paths or {}),
        "platforms": {"bright": evidence(**more)},
    }
    if like != "bare":
        chroot |= {"loaded": None, "smi": None, "docker": {"running": False, "info": None}}
    return {"node": like, "settings": IMAGE | settings, "collected": chroot}


def live(like="converged", **collected):
    return {
        "node": like,
        "settings": BRIGHT,
        "collected": {"paths": {"/cm/local/apps": 1}} | collected,
    }


def planned(store, mode="plan", **cases):
    plan_cases(store, cases, mode)
    return store.load("image" if "image" in cases else "node")


def codes(findings):
    return [each.code for each in findings if each.severity != "info"]


def test_an_image_gets_all_but_what_needs_a_running_node(store):
    offered = dict.fromkeys(("nvidia-fabricmanager", "libnvidia-nscq"), ("595.91.07-1",))
    case = image(A100 | {"provision_bright_nvswitch": "pci"}) | {"apt": {"nvidia": offered}}
    record = planned(store, "apply", image=case)
    ids, steps = {change.id for change in record.plan.changes}, record.consent.steps
    assert codes(record.outcome.findings) == []
    assert {"driver-install", "driver-boot", "docker-config", "fabric-manager-enable"} <= ids
    assert ids.isdisjoint({"reboot", "driver-load", "cdi-spec", "kernel-initramfs"})
    assert (steps.reboot, steps.activate, steps.containers.service) == (None, None, None)
    assert (steps.verify.tests, steps.driver.kernels) == ({}, (KERNEL,))
    assert steps.platforms == {"bright": {"clean": ["apt-get", "clean"]}}
    assert "5.15.0-head" not in record.plan.model_dump_json()


def test_an_images_nodes_decide_its_branch_and_modules(store):
    volta, case = live("bare", gpus=["1db1"]), image({"provision_bright_nodes": "node"})
    case["collected"]["os"] = nodes.described("ubuntu")["os"]
    record = planned(store, image=case, node=volta)
    assert record.plan.wanted_driver.startswith("580.")
    assert "proprietary" in record.plan.model_dump_json(include={"changes"})


@pytest.mark.parametrize(
    ("registered", "settings", "built_for", "warns"),
    [
        ({"stdout": KERNEL}, {}, KERNEL, False),
        ({"status": 1}, {}, NEWER, True),
        ({"stdout": NEWER}, {"provision_kernel_version": KERNEL}, KERNEL, True),
    ],
)
def test_the_module_is_for_the_kernel_that_is_to_boot(
    store, registered, settings, built_for, warns
):
    case = image(A100 | settings, paths={f"/boot/vmlinuz-{NEWER}": 1}, kernel=registered)
    record = planned(store, image=case)
    assert record.plan.steps.driver.kernels == (built_for,)
    assert record.plan.steps.reboot is None
    assert codes(record.outcome.findings) == ["bright-kernel-differs"] * warns


def own(package):
    return {"stdout": f"{package}\tamd64\t1.0\tinstalled\tBright\n"}


@pytest.mark.parametrize(
    ("case", "code"),
    [
        (image({}), "bright-gpus-unknown"),
        (image(packages=own("cuda-driver")), "bright-image-conflict"),
        (image(packages=own("cm-docker")), "bright-image-conflict"),
        (image(A100 | {"provision_driver_source": "runfile"}), "bright-image-conflict"),
        (image(paths={f"/boot/vmlinuz-{KERNEL}": None}), "bright-image-unusable"),
        ({"settings": BRIGHT}, "bright-not-found"),
    ],
)
def test_what_blocks(store, case, code):
    outcome = planned(store, image=case).outcome
    assert (outcome.state, code in codes(outcome.findings)) == ("blocked", True)


def test_brights_own_driver_and_engine_can_be_kept(store):
    left_alone = {"provision_driver_source": "none", "provision_engine": "none"}
    outcome = planned(store, image=image(A100 | left_alone, packages=own("cuda-driver"))).outcome
    assert (outcome.state, codes(outcome.findings)) == ("ok", [])


@pytest.mark.parametrize(
    ("like", "mode", "code"),
    [
        ("bare", "apply", "module-not-built"),
        ("adopted", "verify", "bright-image-behind"),
        ("adopted", "apply", "not-converged"),
    ],
)
def test_an_image_that_is_left_as_it_was_fails(store, like, mode, code):
    case = image(like=like)
    record = planned(store, mode, image=case)
    survey = nodes.survey(like, case["collected"])
    outcome = bright.verify(record, lambda *_: survey).outcome
    half_changed = ["bright-image-changed"] * (mode == "apply")
    assert (outcome.state, codes(outcome.findings)) == ("failed", [code, *half_changed])
    assert "driver-boot" not in outcome.applied


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, []),
        ({"provision_driver_version": "580"}, ["bright-image-behind"]),
        ({"provision_dcgm": True}, ["bright-image-behind"]),
        ({"provision_toolkit_version": "1.17.8"}, ["bright-image-behind"]),
    ],
)
def test_a_finished_image_is_verified_against_its_settings(store, settings, expected):
    case = image(A100 | settings, like="converged")
    survey = nodes.survey("converged", case["collected"])
    record = bright.verify(planned(store, "verify", image=case), lambda *_: survey)
    assert codes(record.outcome.findings) == expected


def test_the_cache_is_emptied_by_a_run_that_installs_nothing(store):
    option = {"provision_module_options": "NVreg_EnableGpuFirmware=0"}
    plan = planned(store, image=image(A100 | option, like="converged")).plan
    assert [change.id for change in plan.changes] == [
        "bright-lock",
        "driver-options",
        "bright-clean",
        "bright-unlock",
    ]
    assert (plan.steps.reboot, plan.steps.activate) == (None, None)
    assert planned(store, image=image(like="converged")).plan.changes == ()


@pytest.mark.parametrize(
    ("like", "sysinfo", "expected"),
    [
        ("converged", {"stdout": "Number of GPUs   2"}, []),
        ("converged", {"stdout": "Number of GPUs   3"}, ["bright-gpu-count"]),
        ("converged", {"stdout": ""}, ["bright-unchecked"]),
        ("converged", {"status": 1, "stdout": "Number of GPUs   2"}, ["bright-unchecked"]),
        ("bare", {"stdout": "Number of GPUs   2"}, ["bright-driver-differs"]),
    ],
)
def test_a_node_is_compared_with_its_image_and_with_brights_count(store, like, sysinfo, expected):
    case = image({"provision_bright_nodes": "node"}, like, sysinfo={"node": sysinfo})
    planned(store, image=case, node=live())
    record = store.load("node")
    assert record.outcome.changes == ()
    assert codes(check_against_image(record.node())) == expected


def test_a_failed_step_warns_against_booting_the_image(store):
    failure = error("step-failed", "It failed.", "Run again.")
    outcome = end_in_step(planned(store, "apply", image=image()), failure).outcome
    assert codes(outcome.findings) == ["bright-image-changed", "step-failed"]
    outcome = end_in_step(planned(store, "verify", image=image()), failure).outcome
    assert codes(outcome.findings) == ["step-failed"]


def test_a_node_without_its_image_is_not_called_compared(store):
    assert codes(check_against_image(planned(store, node=live()).node())) == ["bright-unchecked"]


@pytest.mark.parametrize("garbled", [None, {}, evidence(unit_files={}), evidence(sysinfo=[1])])
def test_garbled_evidence_is_refused(garbled):
    with pytest.raises(ParseError):
        parse_image(garbled)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("image", path) for path in ("/", "//", "/cm/..", "/cm/.", "images/gpu", "/cm/a b;c")),
        ("nodes", ["a; reboot"]),
        ("gpus", ["H100"]),
        ("modules", ["cuda; id"]),
        ("modules", ["--force"]),
    ],
)
def test_bad_settings(name, value):
    with pytest.raises(InvalidSettings):
        validate({f"provision_bright_{name}": value})


@pytest.mark.parametrize(
    ("hosts", "cause"),
    [
        ({"a": IMAGE | {"provision_bright_nodes": "n"}, "n": BRIGHT}, None),
        ({"a": IMAGE, "b": IMAGE}, "a and b are the same image"),
        ({"a": IMAGE | {"provision_platforms": "slurm"}}, "slurm needs a running node"),
        ({"a": IMAGE | {"provision_bright_nodes": "n"}}, "names n, which is no Bright node"),
        ({"n": BRIGHT | A100}, "but is no software image"),
        ({"n": BRIGHT | {"provision_bright_modules": "cuda"}}, "no image to load them in"),
        (
            {
                name: {"provision_bright_image": f"/cm/{name}", "provision_bright_nodes": "n"}
                for name in "ab"
            }
            | {"n": BRIGHT},
            "provision_bright_nodes of a and b",
        ),
    ],
)
def test_bad_inventories(hosts, cause):
    members = {n: Member(address="head.example", settings=validate(v)) for n, v in hosts.items()}
    problems = [problem.cause for problem in PLATFORM.check_members(members)]
    assert [cause in each for each in problems] == [True] * bool(cause)


@pytest.mark.parametrize(
    ("names", "canary", "found"),
    [
        ("a,b", {}, ["bright-no-canary"]),
        ("a,b", {"loaded": "595.91.07 open", "libraries": "595.91.07"}, []),
        ("a,b", {"loaded": "595.91.07 open", "smi": {"status": 9}}, ["bright-no-canary"]),
        ("a", {}, []),
    ],
)
def test_a_new_driver_works_on_one_node_before_it_goes_to_several(store, names, canary, found):
    settings = {"provision_bright_nodes": names.split(","), "provision_driver_version": "595.91.07"}
    nodes = {"a": live(), "b": live(), "canary": live(**canary)}
    assert codes(planned(store, image=image(settings, "converged"), **nodes).plan.findings) == found


@pytest.mark.parametrize(("runs", "blocked"), [(KERNEL, True), (NEWER, False)])
def test_so_does_a_new_kernel(store, runs, blocked):
    settings = {"provision_bright_nodes": ["a", "b"], "provision_kernel_version": NEWER}
    canary = live(files={"/proc/sys/kernel/osrelease": runs})
    case = image(settings, "converged", paths={f"/boot/vmlinuz-{NEWER}": 1})
    found = planned(store, image=case, a=live(), b=live(), canary=canary).plan.findings
    assert ("bright-no-canary" in codes(found)) == blocked
