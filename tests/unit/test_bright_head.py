"""Bright: what is run on the head node, and what leaves it."""

import runpy
import shlex
from pathlib import Path

import pytest

from provisioner.node.packages import managers
from provisioner.node.platforms import bright


@pytest.mark.parametrize(
    ("status", "said", "kept"),
    [
        (0, "Serial  X1\nNumber of GPUs  2\n", "Number of GPUs  2"),
        (1, "Name  node\nSerial  X1\n", ""),
        (1, "No such device\n", "No such device"),
    ],
)
def test_no_serial_number_leaves_the_head_node(monkeypatch, status, said, kept):
    monkeypatch.setattr(bright, "run", lambda *_: {"status": status, "stdout": said})
    monkeypatch.setattr(managers.Apt, "installed", lambda *_: {})
    assert bright.collect({}, "/cm/images/gpu", ["n"], 9)["sysinfo"]["n"]["stdout"] == kept


def test_a_module_runs_in_the_image_with_an_interpreter_of_several_words():
    shell = runpy.run_path(Path(__file__).parents[2] / "plugins/shell/chroot.py")["ShellModule"]()
    shell.get_option = {"folder": "/cm/images/gpu"}.get
    words = shlex.split(shell.build_module_command("LC_ALL=C", "#!/usr/bin/env python3", ""))
    assert words[-4:] == ["/cm/images/gpu", "/usr/bin/env", "python3", "-B"]
