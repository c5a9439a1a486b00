"""Planning a node whose only repositories are a bundle's."""

import pytest

from provisioner.bundle.manifest import Contents, Covered, Package, Repository, Runfile
from provisioner.bundle.progress import Reporter
from provisioner.node.packages.bundled import STAGING
from provisioner.settings.validate import validate
from provisioner.stages import on_node
from provisioner.stages import plan as stages
from provisioner.stages.bundles import check_bundles
from tests.unit import nodes
from tests.unit.bundles import sha, small_bundle
from tests.unit.pipeline import answer_question

DRIVER = "595.71.05"
DRIVER_PACKAGES = ("nvidia-kernel-open-dkms", "nvidia-driver-cuda", "nvidia-persistenced")
HEADERS = "linux-headers-6.12.10-amd64"
DEBIAN = {
    **dict.fromkeys(DRIVER_PACKAGES, f"{DRIVER}-1"),
    **dict.fromkeys(("build-essential", "dkms", "unasked"), "1.0"),
    HEADERS: "6.12.10-1",
}
RUNFILE = b"#!/bin/sh\n"


def bundle(path, versions=DEBIAN, system=("debian", "13", "apt"), driver=DRIVER, **options):
    files = {name: f"{name} {version}".encode() for name, version in versions.items()}
    packages = [
        Package(
            name=name,
            version=version,
            architecture="amd64",
            file=f"{name}_{version}.deb",
            sha256=sha(files[name]),
            origin="driver" if name in DRIVER_PACKAGES else "system",
            supplier="NVIDIA" if name in DRIVER_PACKAGES else "Debian",
        )
        for name, version in versions.items()
    ]
    place = {"os": system[0], "version": system[1], "machine": "x86_64"}
    index = repr(versions).encode()
    made_for = {"kernels": (), "gpus": (), "toolkit": None, "engine": "none"}
    contents = Contents(
        targets=[Covered(**place, **made_for, driver=driver, driver_source="nvidia")],
        repositories=[
            Repository(
                **place, manager=system[2], index={"Packages": sha(index)}, packages=packages
            )
        ],
        runfiles=[Runfile(version=DRIVER, machine="x86_64", sha256=sha(RUNFILE))],
    )
    return small_bundle(path, contents, [index, RUNFILE, *files.values()], **options)


def plan(store, *bundles, node="bare", collected=None, settings=None, **case):
    """The stand-in for apt offers what the last bundle has."""
    given = {"bundle": [each.name for each in bundles], "engine": "none"} | (settings or {})
    given["bundle_digest"] = [each.id for each in bundles]
    resolved = {"gpu01": validate({f"provision_{name}": value for name, value in given.items()})}
    survey = nodes.survey(node, collected)
    bundle_index = check_bundles(resolved, store.folder.with_name("checked"), Reporter())
    stages.prepare(store, resolved, "apply", None, bundle_index)
    store.save(on_node.survey(store.load("gpu01"), lambda *_: survey))
    packages = bundles[-1].manifest.contents.repositories[0].packages
    case["apt"] = {"nvidia": {each.name: [each.version] for each in packages}} | case.get("apt", {})
    rehearsals = 0
    while stages.plan(store, rehearsals, limited=False):
        rehearsals += 1
        answer = answer_question(store.load("gpu01"), case, survey)
        store.save(on_node.resolve_packages(store.load("gpu01"), lambda *_, answer=answer: answer))
    return store.load("gpu01").plan


def sent(plan):
    return {each.path.removeprefix(f"{STAGING}/") for each in plan.steps.packages.artifacts}


def refusal(plan):
    (finding,) = (each for each in plan.findings if each.severity == "error")
    assert plan.changes == ()
    return finding


@pytest.fixture
def site(tmp_path):
    return bundle(tmp_path / "site.bundle")


def test_a_node_is_sent_what_it_lacks_and_is_given_no_repository(store, site):
    planned = plan(store, site, collected={"packages": {"dkms": "1.0"}})
    due = (f"packages/{n}_{v}.deb" for n, v in DEBIAN.items() if n not in ("dkms", "unasked"))
    assert sent(planned) == {"repository-001/Packages", *due}
    step = planned.steps.packages
    pins = [f"/etc/apt/preferences.d/00-provision-{name}.pref" for name in ("driver", "kernel")]
    assert [file.path for file in step.files] == pins
    assert all(
        f"--config-file={STAGING}/apt.conf" in argv for argv in (step.refresh, *step.commands)
    )


def test_auto_takes_the_branch_that_the_bundle_was_made_with(store, tmp_path):
    older = DEBIAN | dict.fromkeys(DRIVER_PACKAGES, "580.178.04-1")
    made = bundle(tmp_path / "site.bundle", older, driver="580.178.04")
    assert plan(store, made).wanted_driver == "580.178.04"


NEWER_KERNEL = {"paths": {"/boot/vmlinuz-6.12.12-amd64": 100}}
GAPS = {
    "linux-headers-6.12.12-amd64": {"collected": NEWER_KERNEL},
    "Ubuntu": {"node": "ubuntu"},
    "aarch64": {"collected": {"machine": "aarch64"}},
    "595.91.07": {"settings": {"driver_version": "595.91.07"}},
    "libc-bin : Depends": {"apt": {"fails": "libc-bin : Depends: libc6 (< 2.42)"}},
    "580.178.04 for x86_64": {
        "settings": {
            "driver_source": "runfile",
            "driver_version": "580.178.04",
            "driver_runfile_sha256": sha(RUNFILE),
        }
    },
}


@pytest.mark.parametrize("gap", GAPS)
def test_a_node_that_is_not_covered_is_told_the_gap_and_the_commands(store, site, gap):
    finding = refusal(plan(store, site, **GAPS[gap]))
    assert finding.code == "bundle-incomplete"
    assert gap in finding.message
    assert "bundle create --request more.request --since site.bundle" in finding.fix


def test_a_node_of_another_system_that_needs_no_package_is_not_blocked(store, tmp_path):
    other = bundle(tmp_path / "site.bundle", system=("ubuntu", "24.04", "apt"))
    assert not plan(store, other, node="converged").blocked


def test_an_update_serves_alone_only_a_node_that_has_the_rest(store, site, tmp_path):
    newer = DEBIAN | dict.fromkeys(DRIVER_PACKAGES, "595.91.07-1")
    update = bundle(tmp_path / "more.bundle", newer, since=site)
    upgraded = plan(store, update, node="converged", settings={"driver_version": "595.91.07"})
    assert "driver-install" in [change.id for change in upgraded.changes]
    assert "--bundle site.bundle" in refusal(plan(store, update)).fix
    both = plan(store, site, update)
    assert (both.blocked, both.wanted_driver) == (False, "595.91.07"), both.findings


def test_a_runfile_is_sent_only_if_it_has_the_checksum_of_the_settings(store, site):
    settings = {"driver_source": "runfile", "driver_version": DRIVER}
    planned = plan(store, site, settings=settings | {"driver_runfile_sha256": sha(RUNFILE)})
    assert f"NVIDIA-{DRIVER}.run" in sent(planned)
    assert planned.steps.packages.preflight is None
    other = plan(store, site, settings=settings | {"driver_runfile_sha256": "a" * 64})
    assert refusal(other).code == "runfile-checksum-mismatch"


def test_an_el8_node_without_a_gpu_gets_its_python_from_the_bundle(store, tmp_path):
    made = bundle(tmp_path / "site.bundle", {"python3.12": "1.0-1"}, ("rocky", "8", "dnf"))
    el8 = {"os": {"VERSION_ID": "8.10"}, "gpus": [], "site": {"python_version": [3, 6]}}
    cdsw = {"platforms": "cdsw", "driver_version": DRIVER}
    dnf = {"repositories": {"bundle": {"python3.12": ["1.0-1"]}}}
    planned = plan(store, made, node="rocky", collected=el8, settings=cdsw, dnf=dnf)
    assert "packages/python3.12_1.0-1.deb" in sent(planned)
    assert "--disablerepo=*" in planned.steps.packages.preflight.python
