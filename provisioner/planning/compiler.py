"""A kernel's build flags suit the gcc that built it, and an older one refuses them."""

from provisioner.catalog.compilers import Compilers, compilers
from provisioner.outcome import error
from provisioner.planning.model import Draft, Node
from provisioner.planning.repositories import HEADER
from provisioner.planning.steps import File
from provisioner.wording import listed


def kernels_compiler(node: Node, release: str) -> str | None:
    """The path of the gcc to build for a kernel with, where the default one is too old."""
    major = _newer_gcc(node, release)
    return _known(node).path.format(major=major) if major else None


def plan_compiler(node: Node, version: str | None, kernels: list[str], draft: Draft) -> None:
    """`kernels` are those that the module is about to be built for."""
    majors = {release: major for release in kernels if (major := _newer_gcc(node, release))}
    for release, major in majors.items():
        package = _known(node).package.format(major=major)
        message = (
            f"Kernel {release} was built with gcc {major}, and the default compiler is gcc "
            f"{_default_gcc(node)}, which refuses its build flags."
        )
        if not node.facts.version_of(package):
            draft.needs.query.append(package)
            if node.offered(package) == ():
                fix = f"Add a repository that has {package}, or use the distribution's kernel."
                draft.findings.append(error("compiler-mismatch", message, fix))
                continue
            draft.needs.install[package] = None
        draft.repair("compiler-mismatch", message, f"has DKMS build with {package}")
    if not majors:
        return
    files = _overrides(node, version)
    draft.needs.files += files
    packages = [_known(node).package.format(major=major) for major in majors.values()]
    absent = [package for package in dict.fromkeys(packages) if package in draft.needs.install]
    if files or absent:
        start = f"Install {listed(absent)}, and have" if absent else "Have"
        draft.change("driver-compiler", f"{start} DKMS build with each kernel's own gcc")


def dkms_override(path: str) -> str:
    """Shell that DKMS reads after the driver's dkms.conf, for every kernel that ever arrives."""
    return f"""{HEADER}# Build with the gcc that built the kernel, where that is installed.
provision_major=$(sed -n 's/^CONFIG_GCC_VERSION=\\(.*\\)....$/\\1/p' \\
    "$kernel_source_dir/.config" 2>/dev/null)
provision_cc={path.format(major="${provision_major}")}
if [ -x "$provision_cc" ]; then
    MAKE[0]="PATH=${{provision_cc%/*}}:$PATH; ${{MAKE[0]}} CC=$provision_cc"
fi
"""


def _known(node: Node) -> Compilers:
    assert node.system is not None
    return compilers(node.system.release.family)


def _default_gcc(node: Node) -> int | None:
    release = node.system.release.version if node.system else ""
    return node.facts.module.default_gcc or _known(node).default.get(release)


def _newer_gcc(node: Node, release: str) -> int | None:
    major, default = node.facts.module.kernel_gcc.get(release), _default_gcc(node)
    return major if major and default and major > default else None


def _overrides(node: Node, version: str | None) -> list[File]:
    """Where the site has an override of its own, ours is the one for this version alone."""
    known, present = _known(node), node.facts.module.shared_files
    content, files = dkms_override(known.path), []
    for name in known.dkms_names:
        paths = (f"/etc/dkms/{name}.conf", f"/etc/dkms/{name}-{version}.conf")
        path = next((each for each in paths if present.get(each) != ""), None)
        if path and present.get(path) != content:
            files.append(File(path=path, content=content))
    return files
