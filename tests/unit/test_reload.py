"""The node's side of a reload, on a kernel and a systemd made of folders; and the visits' rules."""

import os
import shutil
import stat

import pytest

from provisioner.node import module, out_of_tree, reload, units
from provisioner.stages import reload as stages_reload
from provisioner.stages.reload import check_next_kernel
from tests.unit.nodes import survey
from tests.unit.pipeline import module_of, plan_cases

USES = {
    "nvidia": [],
    "gdrdrv": ["nvidia"],
    "nvidia_modeset": ["nvidia"],
    "nvidia_drm": ["nvidia_modeset"],
    "nvidia_uvm": ["nvidia"],
}
ARGUMENTS = {
    "setup": ["boot.service", "fabric.service"],
    "mig": "make instances",
    "users": ["dcgm.service", "idle.service"],
    "daemons": ["nv-hostengine"],
}
OK, FAILED = ({"status": status, "stdout": "", "stderr": "no"} for status in (0, 1))


class Machine:
    def __init__(self, folder):
        self.folder, self.done, self.refused, self.holders = folder, [], set(), []
        self.active = {"boot.service", "fabric.service", "dcgm.service", "site.service"}
        for name in USES:
            self.modprobe(name)

    @property
    def state(self):
        return {path.name for path in self.folder.iterdir()}, set(self.active)

    def run(self, argv, *_):
        if argv[1] == "show":
            return OK | {"stdout": "\n".join(map(self.show, argv[argv.index("--") + 1 :]))}
        line = " ".join(word for word in argv if word != "--")
        self.done.append(line)
        if line in self.refused:
            return FAILED
        return getattr(self, argv[0])(*argv[1:]) or OK

    def show(self, unit):
        state = "active" if unit in self.active else "inactive"
        needs = "site.service" * (unit == "fabric.service")
        return f"Id={unit}\nLoadState=loaded\nActiveState={state}\nRequiredBy={needs}\n"

    def systemctl(self, verb, _, *units):
        if verb != "reset-failed":
            self.active = self.active - {*units} if verb == "stop" else self.active | {*units}

    def modprobe(self, name):
        assert not os.path.exists(reload.BAR)
        (self.folder / name / "holders").mkdir(parents=True, exist_ok=True)
        (self.folder / name / "initstate").touch()
        for below in USES[name]:
            (self.folder / below / "holders" / name).touch()

    def rmmod(self, name):
        assert not any((self.folder / name / "holders").iterdir())
        shutil.rmtree(self.folder / name)
        for below in USES[name]:
            (self.folder / below / "holders" / name).unlink()

    def dkms(self, *_):
        self.refused.clear()

    def sh(self, *_):
        pass


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "RELOAD_NOTE", str(tmp_path / "NOTE"))
    for name in ("LOCK", "BAR", "LOADED_WITH", "MODULES"):
        monkeypatch.setattr(reload, name, str(tmp_path / name))
    machine = Machine(tmp_path / "MODULES")
    monkeypatch.setattr(reload, "run", machine.run)
    monkeypatch.setattr(units, "run", machine.run)
    monkeypatch.setattr(reload, "BUSY_TIMEOUT", 0)
    monkeypatch.setattr(reload, "DEVICES", (f"{tmp_path}/dev*",))
    monkeypatch.setattr(module, "holders", lambda _: machine.holders)
    monkeypatch.setattr(out_of_tree, "unit_of", lambda _: "")
    monkeypatch.setattr(out_of_tree, "dkms_source", lambda *_: "")
    return machine


def test_all_that_was_there_comes_back_in_order_though_the_unload_is_repeated(machine):
    before = machine.state
    machine.holders = [["8", "nv-hostengine"]]
    for _ in range(2):
        assert reload.unload(**ARGUMENTS) == {"jobs": [], "failure": None}
    assert (machine.state, os.path.exists(reload.BAR)) == ((set(), set()), True)

    assert reload.load([]) == {"modules": {}, "units": {}}
    assert machine.state == before
    started = [
        line.split()[-1] for line in machine.done if line.startswith(("systemctl rest", "sh"))
    ]
    assert started == [
        "boot.service",
        "fabric.service",
        "instances",
        "dcgm.service",
        "site.service",
    ]
    assert reload.load([]) == {}


def test_nothing_is_stopped_under_a_job(machine):
    machine.holders = [["9", "python3"]]
    assert reload.unload(**ARGUMENTS)["jobs"] == [{"pid": "9", "name": "python3"}]
    assert (machine.done, os.path.exists(module.RELOAD_NOTE)) == ([], False)


def test_an_unload_that_fails_half_way_is_undone(machine):
    before, machine.refused = machine.state, {"rmmod nvidia_uvm"}
    assert reload.unload(**ARGUMENTS)["failure"] == FAILED
    assert (machine.state, os.path.exists(module.RELOAD_NOTE)) == (before, False)


def test_a_refused_driver_leaves_the_note_for_the_next_one(machine):
    before, machine.refused = machine.state, {"modprobe nvidia"}
    reload.unload(**ARGUMENTS)
    assert reload.load([]) == {"refusal": FAILED}
    machine.refused.clear()
    reload.load([])
    assert machine.state == before


def test_a_dependent_that_does_not_load_is_remembered_and_built_again(machine, monkeypatch):
    before, machine.refused = machine.state, {"modprobe gdrdrv"}
    reload.unload(**ARGUMENTS)
    assert reload.load([])["modules"] == {"gdrdrv": FAILED}
    monkeypatch.setattr(out_of_tree, "dkms_source", lambda *_: "gdrdrv/2.5")
    assert reload.load([])["modules"] == {}
    assert machine.state == before


def test_a_device_file_follows_its_drivers_new_number(machine, tmp_path, monkeypatch):
    made = []
    old = os.stat_result(
        (stat.S_IFCHR | 0o660, *[0] * 3, os.getuid(), os.getgid(), *[0] * 4),
        {"st_rdev": os.makedev(511, 1)},
    )
    (tmp_path / "dev-uvm").touch()
    monkeypatch.setattr(reload, "_device", lambda _: old)
    monkeypatch.setattr(
        os, "mknod", lambda path, _, dev: made.append(dev) or open(path, "x").close()
    )
    monkeypatch.setattr(reload, "_majors", lambda: {"nvidia-uvm": 511})
    reload.unload(**ARGUMENTS)
    monkeypatch.setattr(reload, "_majors", lambda: {"nvidia-uvm": 509, "other": 511})
    reload.load([])
    assert made == [os.makedev(509, 1)]
    assert stat.S_IMODE((tmp_path / "dev-uvm").stat().st_mode) == 0o660


def planned(store, **settings):
    case = {"node": "converged", "collected": {"loaded": "595.58.03 open"}, "settings": settings}
    plan_cases(store, {"gpu01": case}, "apply")
    return store.load("gpu01")


@pytest.mark.parametrize(
    ("jobs", "settings", "ends"),
    [
        ([], {}, "reboot-needed"),
        ([], {"provision_reboot": True}, None),
        ([{"pid": 9, "name": "python3"}], {"provision_reboot": True}, "pending"),
        ([{"pid": 9, "name": "python3"}], {"provision_force": True}, "pending"),
        (
            [{"pid": 9, "name": "python3"}],
            {"provision_reboot": True, "provision_force": True},
            None,
        ),
    ],
)
def test_a_reboot_follows_a_failed_unload_only_with_consent(store, jobs, settings, ends):
    record = planned(store, **settings)
    answer = {"jobs": jobs, "failure": None if jobs else FAILED}
    record = stages_reload.unload(
        record, lambda function, *_: answer if module_of(function) == "reload" else {}
    )
    if ends:
        assert (record.final, record.outcome.state) == (True, ends)
    else:
        assert (record.consent.steps.reload, bool(record.consent.steps.reboot)) == (None, True)
        assert "reboot" in [change.id for change in record.plan.changes]


@pytest.mark.parametrize("builds", [True, False])
def test_dkms_builds_for_the_next_kernel_or_there_is_no_reboot(store, builds):
    lustre = {"files": {"6.12.10-amd64": "updates/dkms/lustre.ko"}, "dkms": "lustre/2.15"}

    def call(function, arguments, limit):
        if function.__name__ == "build" and builds:
            lustre["files"][arguments["release"]] = "updates/dkms/lustre.ko"
        seen = {"paths": {"/boot/vmlinuz-6.12.20-amd64": 1}, "foreign_modules": {"lustre": lustre}}
        return survey("converged", seen)

    record = check_next_kernel(planned(store), call)
    assert record.final != builds
    assert ("DKMS could not build lustre/2.15" in repr(record.outcome)) != builds
