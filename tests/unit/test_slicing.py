from provisioner.stages.rollout import slicing_refusal
from tests.unit.pipeline import plan_cases
from tests.unit.test_rollout import host

SLICE = {"awx_workflow_job_name": "GPUs", "awx_job_template_name": "GPUs"}


def test_a_slice_may_make_a_first_install_and_no_rollout(store):
    plan_cases(store, {"serving": host(), "new": {"node": "bare"}}, mode="apply")
    assert slicing_refusal(SLICE, store.load("serving")).code == "job-sliced"
    assert slicing_refusal(SLICE, store.load("new")) is None
    assert (
        slicing_refusal(SLICE | {"awx_workflow_job_name": "Nightly"}, store.load("serving")) is None
    )
    assert slicing_refusal({}, store.load("serving")) is None
