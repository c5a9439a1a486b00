"""The CUDA probe's kernel, before NVIDIA's own assembler."""

import pytest

from provisioner.node.cuda import PTX
from tests.lab import NodeSpec

pytestmark = pytest.mark.real_driver

FETCH_PTXAS = """
set -e
sed -i 's/^Components: main$/Components: non-free/' /etc/apt/sources.list.d/debian.sources
apt-get update
apt-get download nvidia-cuda-toolkit
dpkg-deb --fsys-tarfile nvidia-cuda-toolkit_*.deb | tar -x --occurrence -C / ./usr/bin/ptxas
"""
MAXWELL_TO_HOPPER = (50, 60, 70, 75, 80, 89, 90)


@pytest.fixture
def node(lab):
    (node,) = lab.add(NodeSpec("ptxas01", gpus=()))
    yield node
    lab.remove(node.name)


def test_ptxas_compiles_the_kernel_without_a_warning(node):
    node.run(FETCH_PTXAS)
    node.run("cat >probe.ptx", input=PTX.decode())
    for target in MAXWELL_TO_HOPPER:
        log = node.run(f"ptxas --warning-as-error --verbose --gpu-name sm_{target} probe.ptx 2>&1")
        assert f"Compiling entry function 'mix' for 'sm_{target}'" in log.stdout
