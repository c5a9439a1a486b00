"""Cases go through the stages with their surveys saved, and are then planned from the files."""

import json

import pytest
import yaml

from provisioner.bundle.manifest import Contents, Package, Repository
from provisioner.bundle.progress import Reporter
from provisioner.settings.validate import validate
from provisioner.stages import replay, saved
from provisioner.stages.bundles import check_bundles
from provisioner.stages.plan import DRY_RUNS, plan_records
from provisioner.stages.remote_call import RemoteError
from provisioner.stages.state import Record
from provisioner.survey import saved as survey_saved
from provisioner.survey.facts import parse_survey
from tests.unit import nodes
from tests.unit.bundles import sha, small_bundle
from tests.unit.pipeline import answer_question

TOKEN = "q7Xk2Pz9Lm4Rt8Wb"
NO_ORIGINS = {
    "manager": "apt",
    "architecture": "amd64",
    "files": {},
    "keyrings": {},
    "packages": {},
}


def records(cases):
    return {
        name: Record(
            name=name,
            mode="plan",
            settings=validate(nodes.TRUST_THE_KEY | case.get("settings", {})),
        )
        for name, case in cases.items()
    }


def plan_live(folder, cases, alter=lambda survey: None):
    surveys = {n: nodes.survey(c.get("node", "bare"), c.get("collected")) for n, c in cases.items()}
    planned = records(cases)
    for name, survey in surveys.items():
        alter(survey)
        answers = {"survey": survey, "origins": NO_ORIGINS}
        planned[name] = saved.survey(
            planned[name], lambda function, *_, a=answers: a[function.__name__], folder
        )
    for rehearsals in range(DRY_RUNS + 1):
        planned, asking = plan_records(planned, rehearsals, limited=False)
        if not asking:
            break
        for name in [name for name, each in planned.items() if each.plan.request]:
            answer = answer_question(planned[name], cases[name], surveys[name])
            planned[name] = saved.resolve_packages(planned[name], lambda *_, a=answer: a, folder)
    return {name: record.outcome for name, record in planned.items()}


def plan_saved(folder, cases):
    read = {
        n: replay.surveyed(each, survey_saved.read(folder, n)) for n, each in records(cases).items()
    }
    return {name: each.outcome for name, each in replay.plan(read, folder, limited=False).items()}


def codes(outcome):
    return [finding.code for finding in outcome.findings if finding.severity != "info"]


def case_of(**settings):
    return {"gpu01": {"settings": {f"provision_{name}": each for name, each in settings.items()}}}


@pytest.mark.parametrize("path", sorted(nodes.CASES.glob("*.yml")), ids=lambda path: path.stem)
def test_a_plan_from_the_files_is_the_live_one(path, tmp_path, request):
    thorough = request.config.getoption("--hypothesis-profile") == "thorough"
    for case in yaml.safe_load(path.read_text())[:: 1 if thorough else 8]:
        cases = {"gpu01": case, **case.get("others", {})}
        live = plan_live(tmp_path, cases)
        replayed = {n: less_waits(each) for n, each in plan_saved(tmp_path, cases).items()}
        assert replayed == live, case["name"]


def less_waits(outcome):
    """A live plan names those in a stage of its own."""
    findings = tuple(each for each in outcome.findings if each.code != "drain-waits")
    return outcome.model_copy(update={"findings": findings})


def test_the_work_that_would_be_waited_for_is_named(tmp_path):
    containers = [{"id": "a", "name": "train", "has_gpus": True}, {"id": "b", "name": "web"}]
    collected = {
        "loaded": "595.58.03 open",
        "processes": ["conmon", "slurmd"],
        "activity": {"containers": containers},
    }
    cases = {"gpu01": {"node": "converged", "collected": collected}}
    plan_live(tmp_path, cases)
    said = [
        f.message for f in plan_saved(tmp_path, cases)["gpu01"].findings if f.code == "drain-waits"
    ]
    assert said == [
        "The change has to wait for the container train and whatever work Slurm has there."
    ]


def test_a_rehearsal_that_had_no_network_is_replayed_as_it_was(tmp_path):
    cases = {"gpu01": {"apt": {"key": {"status": 100, "stderr": "E: Could not resolve"}}}}
    live = plan_live(tmp_path, cases)
    assert set(codes(live["gpu01"])) == {"repo-unreachable"}
    assert plan_saved(tmp_path, cases) == live


@pytest.mark.parametrize(
    "settings",
    [{"driver_version": "595.71.05"}, {"dcgm": True}, {"driver_repo_url": "http://new.example"}],
)
def test_other_settings_give_a_draft_with_a_warning(tmp_path, settings):
    plan_live(tmp_path, case_of())
    outcome = plan_saved(tmp_path, case_of(**settings))["gpu01"]
    assert (outcome.state, codes(outcome)) == ("pending", ["plan-not-rehearsed"])
    assert "driver-install" in [change.id for change in outcome.changes]


@pytest.mark.parametrize("version", ["595.91.07", "595.1.2"])
def test_a_rehearsal_of_the_newest_answers_for_a_version_named_later(tmp_path, version):
    live = plan_live(tmp_path, case_of(driver_version=version))
    plan_live(tmp_path, case_of(driver_version=595))
    assert plan_saved(tmp_path, case_of(driver_version=version)) == live


@pytest.mark.parametrize(
    ("absent", "state", "findings"),
    [(None, "pending", []), ("dkms", "blocked", ["bundle-incomplete"])],
)
def test_a_bundle_answers_in_place_of_the_saved_rehearsals(tmp_path, absent, state, findings):
    plan_live(tmp_path, case_of(engine="none"))
    command = survey_saved.read(tmp_path, "gpu01").rehearsals[0].question["commands"]["install"]
    words = command[command.index("install") + 1 :]
    names = {word.partition("=")[0] for word in words if not word.startswith("-")} - {absent}
    packages = [
        Package(
            name=name,
            version="595.71.05-1" if "nvidia" in name else "6.12.10-1",
            architecture="amd64",
            file=f"{name}.deb",
            sha256=sha(b"package"),
            origin="driver" if "nvidia" in name else "system",
        )
        for name in names
    ]
    system = {"os": "debian", "version": "13", "machine": "x86_64", "manager": "apt"}
    repository = Repository(**system, index={"Packages": sha(b"index")}, packages=packages)
    file = tmp_path / "site.bundle"
    made = small_bundle(file, Contents(repositories=[repository]), [b"package", b"index"])

    record = records(case_of(engine="none", bundle=str(file), bundle_digest=made.id))["gpu01"]
    bundle_index = check_bundles({"gpu01": record.settings}, tmp_path / "bundle_index", Reporter())
    record = replay.surveyed(
        record.changed(bundle_index=bundle_index), survey_saved.read(tmp_path, "gpu01")
    )
    outcome = replay.plan({"gpu01": record}, tmp_path, limited=False)["gpu01"].outcome
    assert (outcome.state, codes(outcome), outcome.driver.wanted) == (state, findings, "595.71.05")


def edit(folder, change):
    document = json.loads((folder / "gpu01.json").read_text())
    change(document)
    (folder / "gpu01.json").write_text(json.dumps(document))


def test_a_question_of_another_release_is_used_if_it_can_be_read(tmp_path):
    live = plan_live(tmp_path, case_of())
    edit(tmp_path, lambda file: [each["question"].pop("index") for each in file["rehearsals"]])
    assert plan_saved(tmp_path, case_of()) == live
    edit(tmp_path, lambda file: [each["question"].update(gone=1) for each in file["rehearsals"]])
    assert codes(plan_saved(tmp_path, case_of())["gpu01"]) == ["plan-not-rehearsed"]


def test_an_engine_that_the_survey_passed_over_is_not_called_missing(tmp_path):
    node = {"node": "converged", "collected": {"programs": {"crio": True}}}
    plan_live(tmp_path, {"gpu01": node})
    outcome = plan_saved(tmp_path, {"gpu01": node | {"settings": {"provision_engine": "crio"}}})
    assert codes(outcome["gpu01"]) == ["survey-lacks-engine"]


def test_a_token_in_a_settings_url_is_not_saved_and_changes_no_plan(tmp_path):
    url = f"https://paid.example/{TOKEN}/{{dist}}/{{arch}}"
    entry = f"deb https://paid.example/{TOKEN}/debian13/x86_64 ./"
    for files in ({}, {"/etc/apt/sources.list.d/cuda.list": entry}):
        cases = {"gpu01": case_of(driver_repo_url=url)["gpu01"] | {"collected": {"files": files}}}
        live = plan_live(tmp_path, cases)
        assert TOKEN not in (tmp_path / "gpu01.json").read_text()
        assert (plan_saved(tmp_path, cases), codes(live["gpu01"])) == (live, [])


def test_what_no_parser_reads_is_not_saved(tmp_path):
    def plant(survey):
        files, site = survey["files"], survey["site"]
        files["/etc/apt/sources.list"] += "# hunter2\ndeb http://a.example/?key=hunter2 ./\n"
        files["/etc/cdsw/config/cdsw.conf"] += 'NVIDIA_LIBRARY_PATH="/a b" TOKEN=hunter2\n'
        files["/etc/cdi/a.yaml"] = "kind: nvidia.com/gpu\nenv:\n  - KEY=a hunter2\n"
        files["/etc/cdi/a.json"] = '{"kind": "nvidia.com/gpu", "env": ["KEY=\\"hunter2", "b"]}'
        process = "<process_info><process_name>/bin/train --key hunter2</process_name>"
        survey["smi"]["stdout"] = survey["smi"]["stdout"].replace(
            "</gpu>", f"<processes>{process}</process_info></processes></gpu>"
        )
        survey["dpkg"]["last_command"] = "apt-get -oAcquire::ftp::Passwd=hunter2"
        survey["health"]["kernel_log"]["stdout"] = "[0.0] Command line: nouveau.a=0 pw=hunter2\n"
        site["shell_proxy"] = site["package_proxy"] = "me:hunter2@proxy.example:3128"
        site["dnf_files"] = {"/etc/dnf/dnf.conf": "[main]\nproxy=me:hunter2@proxy.example\n"}

    cases = {"gpu01": {"node": "converged"}}
    live = plan_live(tmp_path, cases, plant)
    assert "hunter2" not in (tmp_path / "gpu01.json").read_text()
    assert plan_saved(tmp_path, cases) == live
    assert parse_survey(survey_saved.read(tmp_path, "gpu01").survey).gpu_processes == ("train",)


def test_any_name_gets_a_private_file_of_its_own_in_the_folder(tmp_path):
    names = ["../up", "a/b", "a%2Fb", "..", "knoten-ü", "x" * 300, "x" * 301]
    cases = {name: {"node": "cpu"} for name in names}
    assert plan_live(tmp_path, cases) == plan_saved(tmp_path, cases)
    assert [path.stat().st_mode for path in tmp_path.iterdir()] == [0o100600] * len(names)


def test_a_file_that_cannot_be_written_fails_the_node_and_leaves_no_part(tmp_path):
    (tmp_path / "gpu01.json").mkdir()
    with pytest.raises(RemoteError) as failure:
        plan_live(tmp_path, case_of())
    assert failure.value.finding.code == "survey-not-saved"
    assert [path.name for path in tmp_path.iterdir()] == ["gpu01.json"]
