"""The series' pattern, and what the survey reads of apt's lists."""

import re

import pytest

from provisioner.node.packages import apt_lists
from provisioner.planning.packages.apt_kernels import series_pin


@pytest.mark.parametrize(
    ("installed", "offer", "barred"),
    [
        ("6.8.0-51.52", "6.8.0-138.138", False),
        ("6.8.0-51.52", "6.11.0-17.17~24.04.2", True),
        ("5.15.0.130.128", "5.15.0.160.157", False),
        ("5.15.0.130.128", "6.8.0-40.40~22.04.3", True),
        ("6.1.140-1", "6.12.22-1~bpo12+1", True),
        ("6.12.57-1", "6.1.140-1", True),
    ],
)
def test_the_pin_bars_every_other_series(installed, offer, barred):
    (pattern,) = re.findall(r"Pin: version /(.*)/", series_pin({"generic": installed}).content)
    assert bool(re.search(pattern, offer)) == barred


@pytest.mark.parametrize(
    ("installed", "offered"),
    [("6.1.100-1", ["6.1.140-1"]), ("6.10.6-1~bpo12+1", ["6.12.22-1~bpo12+1", "6.1.140-1"])],
)
def test_backports_count_only_for_a_kernel_from_there(tmp_path, monkeypatch, installed, offered):
    stanza = "Package: linux-image-{}\nSource: linux-signed\nVersion: {}\n\n"
    lists = {
        "bookworm-backports": stanza.format("amd64", "6.12.22-1~bpo12+1"),
        "bookworm": stanza.format("amd64-dbg", "6.1.999-1") + stanza.format("amd64", "6.1.140-1"),
        "bookworm-updates": "",
    }
    paths = {str(tmp_path / f"x_dists_{suite}_main_Packages"): t for suite, t in lists.items()}
    for path, text in paths.items():
        (tmp_path / path).write_text(text)
    monkeypatch.setattr(apt_lists, "matches", lambda pattern: list(paths))
    row = f"linux-image-amd64\tamd64\t{installed}\tinstalled\tDebian\n"
    survey = {"files": {apt_lists.KERNEL_PIN: ""}, "packages": {"stdout": row}}
    assert apt_lists.offered_kernels(survey) == {"linux-image-amd64": offered}
