"""CDSW's engine image, with CUDA's libraries and cuDNN."""

import re
import shlex
from collections.abc import Sequence

from provisioner.builder.downloads import open_url
from provisioner.catalog import load_catalog
from provisioner.errors import InputError, Problem
from provisioner.imaging.recipes import Base, Recipe
from provisioner.node.packages.downloads import FAILURES
from provisioner.node.packages.sandbox import MOST_KEY_BYTES
from provisioner.survey.openpgp import keyring_of, packets_in
from provisioner.versions import numbers
from provisioner.wording import listed

KEYRING = "/usr/share/keyrings/provision-cuda.gpg"
# The last CUDA 11 of each Ubuntu release that NVIDIA has stopped serving.
OLD_UBUNTUS = {"16.04": "11.3", "18.04": "11.8"}
CUDA = "12.8"
# Every Ubuntu up to 24.04 has the key of this one.
SHARED_KEY = ("ubuntu", "22.04")
# Where CDSW mounts the driver's volume.
DRIVER = "/usr/local/nvidia"
# What an engine gives an image that sets none.
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
NEXT_STEPS = """\
In CDSW, as a site administrator: Admin > Engines > Engine Images, add {image}.
Then in each project: Settings > Engines, choose it."""


def recipe(base: Base, cuda: str | None, url: str, fingerprints: Sequence[str]) -> Recipe:
    systems = load_catalog().systems
    older = base.os == "ubuntu" and numbers(base.version) < numbers(SHARED_KEY[1])
    release = systems.release(*(SHARED_KEY if older else (base.os, base.version)))
    architecture = systems.architectures.get(base.machine)
    if release is None or architecture is None or base.manager != "apt":
        cause = f"{base.name} is {base.os} {base.version} on {base.machine}."
        raise InputError(Problem(cause, "Name one of CDSW's engine images, which are Ubuntu."))
    cuda = cuda or OLD_UBUNTUS.get(base.version, CUDA)
    major = numbers(cuda)[0]
    dist = base.os + "".join(re.findall(r"\d", base.version))
    url = url.format(dist=dist, arch=architecture.nvidia)
    # cuDNN 8 has one name for every CUDA, and tells them apart by its version.
    cudnn = f"libcudnn9-cuda-{major}"
    if base.version in OLD_UBUNTUS and base.os == "ubuntu":
        cudnn = shlex.quote(f"libcudnn8=*+cuda{cuda}")
    entry = shlex.quote(f"deb [signed-by={KEYRING}] {url}/ ./")
    script = (
        f"install -D --mode=644 cuda.gpg {KEYRING}\n"
        f"echo {entry} >/etc/apt/sources.list.d/provision-cuda.list\n"
        + base.install([f"cuda-libraries-{cuda.replace('.', '-')}", cudnn])
        + f"test -e /usr/local/cuda || ln -s cuda-{cuda} /usr/local/cuda\n"
        f"printf '%s\\n' /usr/local/cuda/lib64 {DRIVER}/lib {DRIVER}/lib64 "
        ">/etc/ld.so.conf.d/provision-cuda.conf\n"
        "ldconfig\n"
        "for library in libcudart libcublas libcudnn; do\n"
        '    ldconfig -p | grep -q "$library[.]so" || { echo "$library is missing"; exit 1; }\n'
        "done\n"
    )

    def prepend(name: str, folders: str, otherwise: str = "") -> str:
        return ":".join(filter(None, (folders, base.environment.get(name, otherwise))))

    return Recipe(
        script,
        {"cuda.gpg": _key(f"{url}/{release.key_file}", fingerprints or [release.key_fingerprint])},
        {
            "CUDA_VERSION": cuda,
            "PATH": prepend("PATH", f"{DRIVER}/bin:/usr/local/cuda/bin", DEFAULT_PATH),
            "LD_LIBRARY_PATH": prepend("LD_LIBRARY_PATH", f"{DRIVER}/lib:{DRIVER}/lib64"),
            "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
        },
        {"com.nvidia.cuda.version": cuda},
        NEXT_STEPS,
    )


def _key(url: str, fingerprints: Sequence[str]) -> bytes:
    """Not armoured, which the apt of an old engine cannot read."""
    try:
        with open_url(url) as response:
            content = response.read(MOST_KEY_BYTES)
        data = packets_in(content.decode("latin-1")) or content
        found = keyring_of(data).fingerprints
    except FAILURES as failure:
        fix = "Check this machine's route and https_proxy, or name a mirror with --repo."
        raise InputError(Problem(f"The key {url} cannot be had: {failure}.", fix)) from None
    if others := [each for each in found if not each.endswith(tuple(fingerprints))]:
        cause = f"{url} holds the key {listed(others)}, not {listed(fingerprints, 'or')}."
        raise InputError(Problem(cause, "If its owner confirms it, give it with --fingerprint."))
    return bytes(data)
