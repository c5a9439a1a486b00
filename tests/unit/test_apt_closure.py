"""What the builder's apt puts in a bundle, and what a node's apt makes of it."""

import hashlib
import shutil

import pytest

from provisioner.builder.apt import AptResolver
from provisioner.builder.apt_root import Machine, Root
from provisioner.builder.context import ExtraPackages
from provisioner.errors import InputError
from provisioner.planning.packages.apt import PINNED
from provisioner.planning.packages.pins import pin
from provisioner.survey.dry_run import parse_simulation
from tests.small_debs import deb, publish, question, resolver, source, text_of
from tests.small_rpms import context, signers


def system(version):
    """The knots that Debian has. A node has version 1, and the repository version 2."""
    return [
        deb("libc6", version, Source="glibc", Breaks=f"old-shell (<< {version})"),
        deb("libc-bin", version, Source="glibc", Depends=f"libc6 (<< {version}.z)"),
        deb("locales", version, "all", Source=f"glibc ({version})", Phased_Update_Percentage=0),
        deb("old-shell", version),
        deb(
            "spy",
            version,
            Depends=f"libc6:any (= {version}) | libc6 (= {version}), libspy (= {version})",
        ),
        deb("libspy", version),
        deb("spy-addon", version, Pre_Depends=f"libspy (= {version})"),
        deb("editor", version, Depends=f"libc6 (>= 1), editor-data (= {version})"),
        deb("editor-data", version),
    ]


ARCHIVE = [
    *system("2"),
    deb("libc6-dev", "2", Source="glibc", Depends="libc6 (= 2)"),
    deb("g++", "4:14~1+b1", Depends="unpacker | editor", Pre_Depends="early", Recommends="editor"),
    deb("g++", "4:14~1+b1", "arm64", Depends="unpacker"),
    deb("unpacker", architecture="all"),
    deb("early"),
    deb("left", Conflicts="right"),
    deb("right"),
    deb("rival", Conflicts="early"),
    deb("broken", Depends="absent"),
    deb("nvidia-driver", "580.1-1"),
    deb("nvidia-driver", "595.1-1"),
    deb("nvidia-settings", "580.1-1"),
    deb("nvidia-settings", "595.1-1"),
    deb("nvidia-imex", "595.1-1"),
    deb("libnvidia-egl-wayland1", "1.1"),
]


@pytest.fixture(scope="module")
def signer():
    with signers("distribution") as (only,):
        yield only


@pytest.fixture(scope="module")
def top(tmp_path_factory, signer):
    folder = tmp_path_factory.mktemp("apt")
    publish(folder / "archive", signer, ARCHIVE)
    return folder


def reading(folder, signer, machine="x86_64"):
    sources = [source((folder / "archive").as_uri(), signer)]
    return resolver(context(folder), sources, [signer.key], machine)


@pytest.fixture(scope="module")
def apt(top, signer):
    return reading(top, signer)


def closure(apt, *specs, files=(), **besides):
    return apt.closure(question(*specs, files=files), ExtraPackages(**besides), {})


def names(packages):
    return {package.name for package in packages}


def node_with(packages, folder, installed=()):
    """An apt that has only the bundle."""
    AptResolver.index(packages, folder / "bundle")
    for package, blob in packages.items():
        shutil.copy(blob.source, folder / "bundle" / package.file)
    node = Root(folder / "node", "amd64", Machine.read(folder))
    stanzas = (text_of(stanza | {"Status": "install ok installed"}) for stanza, _ in installed)
    node.write("status", "\n".join(stanzas))
    node.write("etc/apt/sources.list", f"deb [trusted=yes] file:{folder}/bundle ./\n")
    update = node.run("apt-get", "update")
    assert (update.status, update.stderr) == (0, "")
    return node


def test_a_closure_is_what_the_install_needs(apt, tmp_path):
    packages = closure(apt, "g++")
    assert names(packages) == {"g++", "early", "unpacker"}
    package, blob = next(each for each in packages.items() if each[0].name == "g++")
    assert (package.version, package.source) == ("4:14~1+b1", "g++")
    assert package.supplier == "Example <packages@vendor.example>"
    assert package.sha256 == hashlib.sha256(blob.source.read_bytes()).hexdigest()
    assert package.file == f"g++_14~1+b1_amd64.{package.sha256[:8]}.deb"
    assert node_with(packages, tmp_path).run("apt-get", "-y", "-d", "install", "g++").ok


def test_another_architecture(top, signer):
    packages = closure(reading(top, signer, "aarch64"), "g++")
    assert {(p.name, p.architecture) for p in packages} == {("g++", "arm64"), ("unpacker", "all")}


def test_names_must_be_had(apt):
    assert names(closure(apt, names=["left", "right"])) == {"left", "right"}
    with pytest.raises(InputError) as failure:
        closure(apt, names=["broken", "left", "lef.", "--version"])
    causes = [problem.cause.split()[3] for problem in failure.value.problems]
    assert causes == ["broken", "lef.", "--version"]
    with pytest.raises(InputError, match=r"the planned packages.*absent"):
        closure(apt, "broken")


def test_what_is_offered_is_taken_even_if_not_together(apt):
    packages = closure(apt, "early", if_offered=["left", "right", "broken", "absent", "rival"])
    assert names(packages) == {"early", "left", "right", "rival"}


def test_a_driver_part_is_taken_at_the_pinned_version_or_not_at_all(apt):
    parts = ["nvidia-settings", "nvidia-imex", "libnvidia-egl-wayland1"]
    pins = [pin("driver", PINNED, "580.1-*")]
    assert {
        p.name: p.version for p in closure(apt, "nvidia-driver", files=pins, if_offered=parts)
    } == {
        "nvidia-driver": "580.1-1",
        "nvidia-settings": "580.1-1",
        "libnvidia-egl-wayland1": "1.1",
    }
    assert [package.version for package in closure(apt, "nvidia-driver")] == ["595.1-1"]


def test_a_node_with_an_older_libc_gets_all_that_moves_with_it(apt, tmp_path):
    def install(packages, folder):
        node = node_with(packages, tmp_path / folder, system("1"))
        return parse_simulation(node.run("apt-get", "-s", "--no-remove", "install", "libc6-dev"))

    assert install(closure(apt, "libc6-dev"), "without").failure
    tied = [stanza["Package"] for stanza, _ in system("1")] + ["gone"]
    packages = closure(apt, "libc6-dev", tied=tied)
    assert names(packages) == {"libc6-dev", *tied} - {"editor", "editor-data", "gone"}
    simulation = install(packages, "with")
    assert (simulation.failure, simulation.removes) == (None, ())
    assert set(simulation.installs) >= names(packages) - {"locales"}
    assert "Phased" not in (tmp_path / "with/bundle/Packages").read_text()


def test_the_index_is_the_same_for_the_same_packages(apt, tmp_path):
    packages = closure(apt, "g++") | closure(apt, "left")
    one = AptResolver.index(packages, tmp_path / "one")
    other = AptResolver.index(dict(reversed(packages.items())), tmp_path / "other")
    assert {n: b.sha256 for n, b in one.items()} == {n: b.sha256 for n, b in other.items()}
    assert "Pre-Depends: early\nRecommends: editor\n" in one["Packages"].source.read_text()


def test_an_altered_package_is_refused(tmp_path, signer):
    publish(tmp_path / "archive", signer, [deb("tool", content=b"genuine")])
    (tmp_path / "archive/pool/tool_1_amd64.deb").write_bytes(b"altered")
    with pytest.raises(InputError, match=r"tool_1_amd64\.deb cannot be downloaded: its sha256"):
        closure(reading(tmp_path, signer), "tool")


def test_a_checksum_must_be_strong(tmp_path, signer):
    publish(tmp_path / "strong/archive", signer, [deb("tool")], checksum="SHA512")
    assert names(closure(reading(tmp_path / "strong", signer), "tool")) == {"tool"}
    publish(tmp_path / "weak/archive", signer, [deb("tool")], checksum="MD5sum")
    with pytest.raises(InputError, match="no SHA-256 or stronger checksum for tool 1"):
        closure(reading(tmp_path / "weak", signer), "tool")
