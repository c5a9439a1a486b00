"""The lab itself, which the end-to-end tests and molecule share."""

import shutil

from tests.lab import NodeSpec


def test_a_node_can_be_added_while_another_is_half_deleted(site, lab, monkeypatch):
    lab.add(NodeSpec("leaving", gpus=()))
    rmtree = shutil.rmtree

    def slow_rmtree(folder, **options):
        if (folder / "node.json").exists():
            monkeypatch.undo()
            (folder / "node.json").unlink()
            site.boot("cpu")
        rmtree(folder, **options)

    monkeypatch.setattr(shutil, "rmtree", slow_rmtree)
    lab.remove("leaving")
    assert lab.node("cpu01").run("hostname").stdout == "cpu01\n"
    assert "leaving" not in [node.name for node in lab.nodes]
