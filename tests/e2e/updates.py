"""What a distribution publishes after a node was set up, in repositories on the node's disk."""

import hashlib
import tempfile
from pathlib import Path

from tests.lab import catalog, host
from tests.lab.debs import Package
from tests.lab.el.distribution import Distribution
from tests.lab.el.releases import RELEASES
from tests.lab.shell import run, write

CHANGED_API = b'#error "too many arguments to function vm_flags_set"\n'


def deb(name, version):
    return Package(name, version, host.architecture())


def deb_kernel(version, compiles=True):
    """With its metapackages. Unless it `compiles`, DKMS fails as for an API that has changed."""
    packages = list(catalog.kernel_packages(version, host.architecture()))
    for package in () if compiles else packages:
        package.files |= {path: CHANGED_API for path in package.files if "utsrelease" in path}
    return packages


def publish_debs(node, name, packages, release="Origin: Lab"):
    top, index = node.disk.root / "srv" / name, ""
    for package in packages:
        content = package.build()
        write(top / package.filename, content)
        index += f"{package.control}Filename: ./{package.filename}\nSize: {len(content)}\n"
        index += f"SHA256: {hashlib.sha256(content).hexdigest()}\n\n"
    write(top / "Packages", index)
    digest = hashlib.sha256(index.encode()).hexdigest()
    date = "Date: Thu, 01 Jan 2026 00:00:00 UTC"
    write(top / "Release", f"{release}\n{date}\nSHA256:\n {digest} {len(index)} Packages\n")
    entry = f"deb [trusted=yes] copy:/srv/{name} ./"
    node.run(f"echo '{entry}' >/etc/apt/sources.list.d/{name}.list")


def install_by_hand(node, package):
    write(node.disk.root / "srv" / package.filename, package.build())
    node.run(f"dpkg --install /srv/{package.filename}")


def rpm_kernel(os, version):
    distribution = Distribution(RELEASES[os], Path(), {})
    return [*distribution._kernel(version), *distribution._kernel_devel(version)]


def publish_rpms(node, name, packages, vendor="Example"):
    """Returns its URL. No entry names it yet."""
    top = node.disk.root / "srv" / name
    top.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder:
        for package in packages:
            staged, spec = Path(folder, package.filename), Path(folder, "spec")
            package.stage(staged)
            write(spec, package.spec(str(staged), vendor, node.disk.root))
            places = (f"_topdir {folder}/top", f"_dbpath {folder}/db", f"_rpmdir {top}")
            macros = (*places, f"_rpmfilename {package.filename}")
            run("rpmbuild", "--quiet", "-bb", *(f"--define={each}" for each in macros), spec)
    run("createrepo_c", "--quiet", "--no-database", top)
    return f"file:///srv/{name}"
