"""Where a package came from: on lists that the real apt has fetched, and after a bundle."""

import subprocess
from types import SimpleNamespace

import pytest

from provisioner.node.packages import apt_lists
from provisioner.planning.model import Draft
from provisioner.planning.packages import from_bundle
from provisioner.planning.packages.driver_parts import note_origin, origin
from provisioner.survey.facts import parse_survey
from provisioner.survey.raw import Survey
from tests.small_debs import deb, publish
from tests.unit import nodes

DEBIAN = "Debian NVIDIA Maintainers <pkg-nvidia-devel@lists.alioth.debian.org>"


def facts_of(survey):
    return parse_survey(Survey.model_validate(survey))


def repository(top, publisher, suite, packages):
    """Returns its entry."""
    debs = [deb(name, version, content=b"unused") for name, version in packages]
    publish(top, None, debs, suite, components=("main", "non-free"))
    (release,) = top.rglob("Release")
    release.write_text(f"Origin: {publisher}\n{release.read_text()}")
    return f"deb [trusted=yes] copy:{top} {'./' if suite == '/' else f'{suite} main non-free'}\n"


@pytest.mark.parametrize("compressed", ["false", "true"])
def test_apts_lists_tell_the_origin(tmp_path, compressed):
    vendors = [("libcuda1", "535.104.05-1"), ("nvidia-smi", "535.86.10-1")]
    debians = [("libcuda1", "535.216.01-1"), ("nvidia-smi", "535.104.05-1")]
    (tmp_path / "sources.list").write_text(
        repository(tmp_path / "a", "NVIDIA", "/", vendors)
        + repository(tmp_path / "b", "Debian", "trixie", debians)
    )
    (tmp_path / "lists/partial").mkdir(parents=True)
    (tmp_path / "apt.conf").write_text(
        f'Dir "{tmp_path}"; Dir::Etc "{tmp_path}"; Dir::State "{tmp_path}";\n'
        f'Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache ""; APT::Sandbox::User "root";\n'
        f'Acquire::GzipIndexes "{compressed}";\n'
    )
    config = {"APT_CONFIG": str(tmp_path / "apt.conf"), "PATH": "/usr/bin"}
    subprocess.run(["apt-get", "-qq", "update"], env=config, check=True)
    assert bool(list(tmp_path.glob("lists/*_Packages"))) == (compressed == "false")

    # Each maintainer points the wrong way.
    packages = {"libcuda1": f"535.104.05-1 installed {DEBIAN}", "nvidia-smi": "535.104.05-1"}
    survey = nodes.survey("bare", {"packages": packages})
    survey["package_origins"] = apt_lists.origins(survey, f"{tmp_path}/lists", str(tmp_path))

    assert [origin(facts_of(survey), name) for name in packages] == ["nvidia", "distro"]


def test_a_package_that_owns_only_documentation_is_empty(tmp_path):
    documents = "/.\n/usr\n/usr/share\n/usr/share/doc\n/usr/share/doc/it\n/usr/share/doc/it/x.gz\n"
    (tmp_path / "libnvidia-compute-510:amd64.list").write_text(documents)
    (tmp_path / "libnvidia-compute-580:amd64.list").write_text(f"{documents}/usr/lib\n")
    names = ("libnvidia-compute-510", "libnvidia-compute-580", "nvidia-utils-580")
    survey = nodes.survey("bare", {"packages": dict.fromkeys(names, "580.126.09-1")})

    found = apt_lists.origins(survey, str(tmp_path), str(tmp_path))

    assert found == {"lists": [], "empty": ["libnvidia-compute-510"]}


@pytest.mark.parametrize(("maintainer", "notes"), [(DEBIAN, 1), ("NVIDIA", 0)])
def test_nvidias_driver_from_a_bundle_stays_nvidias_without_lists(monkeypatch, maintainer, notes):
    carried = {("libcuda1", "535.104.05-1"): SimpleNamespace(supplier=maintainer)}
    monkeypatch.setattr(from_bundle, "packages", lambda node: carried)
    node, draft = (
        SimpleNamespace(system=SimpleNamespace(manager="apt"), lacking=lambda file: [file]),
        Draft(),
    )
    note_origin(node, "libcuda1", "535.104.05-1", "nvidia", draft)
    survey = nodes.survey(
        "bare", {"packages": {"libcuda1": f"535.104.05-1 installed {maintainer}"}}
    )
    survey["files"] |= {file.path: file.content for file in draft.needs.files}

    assert (origin(facts_of(survey), "libcuda1"), len(draft.needs.files)) == ("nvidia", notes)
