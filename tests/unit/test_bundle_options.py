"""--bundle and --trust on the verbs that reach nodes."""

import pytest

from tests.command import provision
from tests.unit.bundles import bundle_of_files, made_here, signing_key

NAME = "site {{ 1 }}, v2.bundle"


@pytest.fixture
def folder(site):
    folder = site({})
    made_here(bundle_of_files(folder / NAME, {"notes": b"text"}), folder)
    return folder


def test_a_bundle_is_used_whatever_its_name(folder):
    result = provision("plan", "-i", "prod", "--bundle", NAME, cwd=folder)
    assert (result.status, (folder / "connected").exists()) == (1, True), result


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("--bundle", NAME, "--trust", "key.pub"), "is not signed"),
        (("--bundle", "1.10"), "no file 1.10"),
        (("--bundle", ""), "provision_bundle"),
        (("--trust", "key.pub"), "Add --bundle"),
        (("--digest", "0" * 64), "Add --bundle"),
    ],
)
def test_a_bundle_that_is_refused_stops_the_run_before_any_connection(folder, arguments, said):
    signing_key(folder / "key")
    result = provision("-i", "prod", *arguments, cwd=folder)
    assert (result.status, said in result.stderr) == (2, True), result
    assert not (folder / "connected").exists()
