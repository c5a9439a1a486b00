import sys

from tests.command import ROOT, run


def test_the_settings_page_and_argument_specs_are_current():
    result = run(sys.executable, ROOT / "scripts/generate.py", "--check", cwd=ROOT)
    assert result.status == 0, result
