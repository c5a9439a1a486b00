"""provision's edits of dnf's files can be undone."""

import pytest

from provisioner.node import files, site
from provisioner.survey.dnf import edited_sections, parse_ini

LOGIN = "http://ops:secret@proxy.example"


@pytest.mark.parametrize("mode", [0o644, 0o600])
@pytest.mark.parametrize("theirs", ["", "proxy = http://site.example\n"])
def test_the_file_ends_as_it_began(tmp_path, theirs, mode):
    path = tmp_path / "dnf.conf"
    text = f"[other]\nproxy=_none_\n[main]\ngpgcheck=1\n{theirs}best=1\n"
    path.write_text(text)
    path.chmod(mode)

    def surveyed():
        return edited_sections({"dnf.conf": site._lines(str(path), site.DNF_LINES)})

    for value, now in ((LOGIN, 0o600), ("http://proxy.example", mode), (LOGIN, 0o600)):
        files.assign(str(path), "main", "proxy", value)
        assert parse_ini(path.read_text())["main"]["proxy"] == value
        assert (path.stat().st_mode & 0o777, surveyed()) == (now, (("dnf.conf", "main"),))
    files.assign(str(path), "main", "proxy", None)
    assert (path.read_text(), path.stat().st_mode & 0o777, surveyed()) == (text, mode, ())


def test_another_key_is_not_taken_for_the_proxy(tmp_path):
    path = tmp_path / "epel.repo"
    path.write_text("[epel]\nproxy=_none_\n")
    files.assign(str(path), "epel", "includepkgs", "dkms")
    assert edited_sections({"epel.repo": site._lines(str(path), site.DNF_LINES)}) == ()
