"""The wheels for a controller, fetched by the real pip from a folder."""

import importlib.util
import os
import socket
import subprocess
import sys
import zipfile
from importlib import metadata

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

from provisioner.builder import wheels
from provisioner.builder.wheels import (
    NAME,
    Interpreter,
    check_controller,
    fetch_controller,
    fetch_wheels,
    licence,
    own_wheel,
    read_wheel,
    requirements,
)
from provisioner.errors import InputError
from tests.command import ROOT
from tests.unit.wheels import make_wheel, workshop_in

HERE = "{}.{}".format(*sys.version_info)
OTHER = Interpreter("3.13" if HERE == "3.12" else "3.12", "aarch64")
ABI = "cp" + OTHER.python.replace(".", "")


@pytest.fixture
def index(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    folder = tmp_path / "index"
    folder.mkdir()
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder


def fetched(folder, pins, target=OTHER):
    blobs = fetch_wheels([Requirement("app")], pins, target, workshop_in(folder))
    return [blob.source.name for blob in blobs]


def test_markers_are_read_for_the_controller(index, tmp_path):
    make_wheel(
        index,
        "app",
        "1",
        f"Requires-Dist: here; python_version == '{HERE}'",
        f"Requires-Dist: both<2; python_version == '{HERE}'",
        f"Requires-Dist: both>=2; python_version != '{HERE}'",
        f"Requires-Dist: there[more]; python_version != '{HERE}' and platform_machine == 'aarch64'",
    )
    make_wheel(index, "there", "1", "Provides-Extra: more", "Requires-Dist: fast; extra == 'more'")
    for name, version in ("here", "1"), ("both", "1"), ("both", "2"):
        make_wheel(index, name, version)
    for platform in "manylinux2014_x86_64", "manylinux2014_aarch64", "manylinux_2_34_aarch64":
        make_wheel(index, "fast", "1", tag=f"{ABI}-{ABI}-{platform}")
    assert fetched(tmp_path, {}, Interpreter(OTHER.python, "aarch64", glibc=36)) == [
        "app-1-py3-none-any.whl",
        "both-2-py3-none-any.whl",
        f"fast-1-{ABI}-{ABI}-manylinux2014_aarch64.whl",
        "there-1-py3-none-any.whl",
    ]


def test_only_the_pin_that_has_no_wheel_is_given_up(index, tmp_path):
    for version in "12":
        make_wheel(index, "app", version, "Requires-Dist: fast")
    make_wheel(index, "fast", "1", tag=f"{ABI}-{ABI}-manylinux_2_34_aarch64")
    make_wheel(index, "fast", "2", tag=f"{ABI}-{ABI}-manylinux_2_28_aarch64")
    names = fetched(tmp_path, {"app": "1", "fast": "1"})
    assert [name.split("-")[:2] for name in names] == [["app", "1"], ["fast", "2"]]


def test_the_cache_answers_until_it_is_damaged(index, tmp_path):
    make_wheel(index, "app", "1")
    first = fetched(tmp_path, {})
    make_wheel(index, "app", "2")
    assert fetched(tmp_path, {}) == first == ["app-1-py3-none-any.whl"]
    next((tmp_path / "cache").rglob("*.whl")).write_text("damaged")
    assert fetched(tmp_path, {}) == ["app-2-py3-none-any.whl"]


def test_a_missing_wheel_is_named(index, tmp_path):
    make_wheel(index, "app", "1", tag=f"{ABI}-{ABI}-manylinux_2_34_aarch64")
    with pytest.raises(InputError, match=r"on aarch64 with glibc 2\.28: .* found for app"):
        fetched(tmp_path, {})


def test_an_index_that_is_down_is_named_without_its_password(index, tmp_path, monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "PIP_INDEX_URL", "http://me:hunter2@{}:{}".format(*unheard.getsockname())
        )
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.setenv("PIP_RETRIES", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(InputError, match="cannot reach its index") as raised:
            fetched(tmp_path, {"app": "1"})
    assert "hunter2" not in str(raised.value)


def test_without_pip_the_one_in_ensurepip_is_used(monkeypatch, tmp_path):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    monkeypatch.setattr(wheels.sysconfig, "get_config_var", lambda name: None)
    monkeypatch.setattr(wheels.sysconfig, "get_path", lambda name: tmp_path)
    with pytest.raises(InputError, match="python3-venv"):
        wheels.pip()
    bundled = tmp_path / "ensurepip/_bundled"
    bundled.mkdir(parents=True)
    make_wheel(bundled, "pip", "1", files={"pip/__main__.py": "print('bundled')"})
    assert subprocess.check_output(wheels.pip()) == b"bundled\n"


def test_the_running_versions_are_preferred_where_they_are_supported():
    def pins(python):
        target = Interpreter(python, "x86_64")
        roots = [Requirement("pip"), *requirements(metadata.distribution(NAME), target)]
        return wheels.tested_versions(roots, target)

    assert pins(HERE)["jinja2"] == metadata.version("jinja2")
    assert {"ansible-core", "pip", "pytest"} & set(pins(HERE)) == {"ansible-core"}
    assert {"ansible-core", "jinja2"} & set(pins("3.40")) == {"jinja2"}


@pytest.mark.parametrize(
    ("python", "machine", "libc", "cause"),
    [
        ("3.9", "x86_64", None, "needs Python >=3.11, and not 3.9"),
        ("3.12.1", "x86_64", None, "not a version such as 3.12"),
        ("3.12", "arm64", None, "is not x86_64 or aarch64"),
        ("3.12", "x86_64", "1.2.5", "not a version of glibc"),
    ],
)
def test_a_controller_that_cannot_work_is_refused(index, tmp_path, python, machine, libc, cause):
    check_controller("3.11", "aarch64")
    with pytest.raises(InputError, match=cause):
        fetch_controller(python, machine, workshop_in(tmp_path), libc)


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (["License-Expression: MIT OR ISC", "License: other"], "MIT OR ISC"),
        (["License: Copying", "Classifier: License :: OSI Approved :: MIT License"], "MIT License"),
        (["License: ISC"], "ISC"),
        (["License: UNKNOWN"], ""),
    ],
)
def test_the_licence(tmp_path, headers, expected):
    assert licence(read_wheel(make_wheel(tmp_path, "app", "1", *headers))) == expected


def files_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_our_own_wheel_has_what_the_real_one_has(tmp_path):
    real = files_of(next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path / "real"))))
    ours = files_of(own_wheel(tmp_path))
    assert set(ours) == set(real)
    # An editable installation keeps the README that it was made with.
    differing = {name.rpartition("/")[2] for name in real if real[name] != ours[name]}
    assert differing <= {"WHEEL", "RECORD", "METADATA"}


def test_an_installation_of_our_own_wheel_gives_the_same_bytes(tmp_path):
    wheel, there = own_wheel(tmp_path), tmp_path / "there"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(there)
    code = "import provisioner.builder.wheels as w; print(w.own_wheel(w.ROOT))"
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "TZ": "Asia/Tokyo"}
    made = subprocess.check_output([sys.executable, "-c", code], cwd=there, env=environment)
    assert made.decode().strip() == str(there / wheel.name)
    assert (there / wheel.name).read_bytes() == wheel.read_bytes()
