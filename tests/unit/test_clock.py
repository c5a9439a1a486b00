"""A download that a date has failed is blamed on the clock, and not on the route."""

import pytest

from provisioner.outcome import error
from provisioner.planning.system import support
from tests.unit.pipeline import plan_cases

DAY = 86400
URL = "https://developer.download.nvidia.com/compute/cuda/repos/debian13/x86_64"
NOT_YET = f"Release file for {URL}/InRelease is not valid yet (invalid for another 2d 3h)."
EXPIRED = f"Release file for {URL}/InRelease is expired (invalid since 2d 3h)."
GO = "x509: certificate has expired or is not yet valid: current time 2019-01-01T00:00:00Z"


@pytest.mark.parametrize(
    ("said", "offset", "code"),
    [
        (NOT_YET, -3 * DAY, "clock-wrong"),
        (NOT_YET, None, "clock-wrong"),
        (EXPIRED, 30 * DAY, "clock-wrong"),
        (EXPIRED, 2, "repo-unreachable"),
        (EXPIRED, -DAY, "repo-unreachable"),
        (f"Failed to fetch {URL}/InRelease  Could not connect", 30 * DAY, "repo-unreachable"),
    ],
)
def test_a_repository_that_seems_out_of_date(store, said, offset, code):
    update = f"E: {said}"
    plan_cases(store, {"gpu01": {"collected": {"clock_offset": offset}, "apt": {"update": update}}})
    (finding,) = (each for each in store.load("gpu01").outcome.findings if each.severity == "error")
    assert finding.code == code
    assert ("route" in finding.fix) == (code == "repo-unreachable")


@pytest.mark.parametrize(
    ("offset", "code"), [(-DAY, "clock-wrong"), (DAY, "clock-wrong"), (0, "test-image-unavailable")]
)
def test_an_engine_does_not_say_which_way_a_certificate_is_out_of_date(offset, code):
    assert support.blame_clock(error("test-image-unavailable", GO, ""), offset).code == code
