"""Which kernels have the modules that are packaged apart, and that a bundle brings them."""

import pytest

from provisioner.builder.targets import parse_target
from provisioner.node import module
from tests.unit.test_request import wanted


def test_a_module_counts_wherever_the_kernel_has_it(tmp_path):
    files = {
        "a/modules.dep": "updates/dkms/ib_umad.ko.zst: updates/dkms/ib_core.ko.zst\n"
        "kernel/drivers/net/mlx5_core.ko.xz:\n",
        "a/modules.builtin": "kernel/net/netfilter/xt_addrtype.ko\n",
        "b/modules.dep": "",
        "removed/modules.order": "kernel/drivers/infiniband/hw/mlx5/mlx5_ib.ko\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert module.packaged_apart(str(tmp_path)) == {"a": ["xt_addrtype", "ib_umad"], "b": []}


@pytest.mark.parametrize(
    ("target", "package"),
    [
        ("os=rocky10,kernel=6.12.0-55.el10,gpu=L4", "kernel-modules-extra-6.12.0-55.el10.x86_64"),
        ("os=ubuntu24.04,kernel=6.8.0-51-generic,gpu=B200", "linux-modules-extra-6.8.0-51-generic"),
    ],
)
def test_a_bundle_has_them_for_a_kernel_that_it_cannot_look_into(target, package):
    assert package in wanted(parse_target(target))
