"""What the journal keeps of a package transaction, by how that ends."""

import json
from pathlib import Path

import pytest

from provisioner.catalog import load_catalog
from provisioner.node import journal, operations
from provisioner.node.packages import installed, managers
from provisioner.survey.journal import cut_transaction

DONE, FAILS, KILLED = "true", "false", "kill -9 $$"


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "FOLDER", str(tmp_path / "provision"))
    monkeypatch.setattr(operations, "MEMORY", str(tmp_path))
    monkeypatch.setattr(installed, "drop_stale_locks", lambda: None)
    monkeypatch.setattr(managers, "current", managers.Apt)

    def install(ending, package, programs=()):
        monkeypatch.setattr(installed, "has_program", lambda name: name in programs)
        operations.perform([{"transaction": True}, {"argv": ["sh", "-c", ending, package]}], [], {})
        return cut_transaction(journal.collect())

    return install


@pytest.mark.parametrize(
    ("ending", "package", "programs", "docker"),
    [
        (DONE, "docker.io", ["containerd", "dockerd"], None),
        (KILLED, "docker.io", [], True),
        (KILLED, "docker-ce", ["containerd"], True),
        (KILLED, "containerd", ["containerd"], False),
        (FAILS, "docker.io", ["containerd"], True),
        (FAILS, "docker.io", ["containerd", "dockerd"], None),
        (FAILS, "docker.io", [], None),
        (FAILS, "dkms", ["containerd"], None),
    ],
)
def test_an_unfinished_install_of_docker_is_remembered(install, ending, package, programs, docker):
    left = install(ending, package, programs)
    assert (left and left.docker) is docker


def test_a_second_cut_forgets_nothing_of_the_first(install):
    install(KILLED, "docker.io")
    install(KILLED, "NVIDIA.run")
    left = install(KILLED, "dkms")
    assert (left.docker, left.runfile) == (True, True)
    assert install(DONE, "dkms") is None


def test_each_way_to_install_docker_is_known_for_that():
    systems = load_catalog().systems
    ways = [systems.docker_ce_packages, *(each.docker_packages for each in systems.releases)]
    assert {names[0] for names in ways if names} == set(installed.DOCKER)


def test_an_entry_of_format_1_opens():
    saved = json.loads((Path(__file__).parent / "journals/transaction-1.json").read_text())
    left = cut_transaction({"transaction": saved | {"age": 5}})
    assert (left.since, left.runfile, left.docker) == (1798704000, False, True)
