"""Lay the stand-in packages out as signed apt repositories, in the vendors' shapes."""

import hashlib
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from email.utils import formatdate
from pathlib import Path

from . import catalog, datacenter, distribution, nvidia_ubuntu, runfile
from .base import Base
from .debs import Package
from .shell import run, write

SIGNERS = ("kernel", "driver", "toolkit", "docker", "retired")  # The last signs nothing.
UBUNTU_COMPONENTS = ("main", "restricted", "universe", "multiverse")


class Key:
    """A signing key. It can sign only inside `signing_keys`."""

    def __init__(self, home: str, name: str) -> None:
        self._gpg = ("gpg", "--homedir", home, "--batch")
        user = f"{name}@lab.example"
        run(*self._gpg, "--passphrase=", "--quick-generate-key", user, "rsa2048", "sign", "never")
        listing = run(*self._gpg, "--with-colons", "--list-keys", user).stdout
        self.fingerprint: str = re.findall(r"^fpr:+(\w+):", listing, re.MULTILINE)[0]
        self.public = run(*self._gpg, "--armor", "--export", user).stdout
        self.secret = run(*self._gpg, "--armor", "--export-secret-keys", user).stdout

    def write_keyring(self, path: Path) -> None:
        run(*self._gpg, "--output", path, "--export", self.fingerprint)

    def sign(self, release: Path) -> None:
        signed = release.with_name("InRelease")
        run(*self._gpg, "-u", self.fingerprint, "--output", signed, "--clearsign", release)


@contextmanager
def signing_keys(names: Iterable[str]) -> Iterator[dict[str, Key]]:
    with tempfile.TemporaryDirectory() as home:
        try:
            yield {name: Key(home, name) for name in names}
        finally:
            run("gpgconf", "--homedir", home, "--kill", "gpg-agent")


def _pool(top: Path, folder: str, packages: Iterable[Package]) -> bytes:
    """Write the packages, and return their index."""
    entries = []
    for package in packages:
        content, path = package.build(), f"{folder}/{package.filename}"
        write(top / path, content)
        digest = hashlib.sha256(content).hexdigest()
        entries.append(
            f"{package.control}Filename: {path}\nSize: {len(content)}\nSHA256: {digest}\n"
        )
    return "\n".join(entries).encode()


def _release(folder: Path, indexes: Mapping[str, bytes], key: Key, **fields: str) -> None:
    lines = [f"{name}: {value}" for name, value in fields.items()]
    lines += [f"Date: {formatdate(usegmt=True)}", "SHA256:"]
    for path, index in indexes.items():
        write(folder / path, index)
        lines.append(f" {hashlib.sha256(index).hexdigest()} {len(index)} {path}")
    write(folder / "Release", "\n".join([*lines, ""]))
    key.sign(folder / "Release")


def flat(folder: Path, packages: Iterable[Package], key: Key, **fields: str) -> None:
    _release(folder, {"Packages": _pool(folder, ".", packages)}, key, **fields)


def _ubuntu(top: Path, architecture: str, key: Key) -> None:
    """Its main and universe are empty: the nodes have Debian's packages."""
    for suite, components in distribution.archive(architecture).items():
        indexes = {
            f"{name}/binary-{architecture}/Packages": _pool(
                top, f"pool/{name}", components.get(name, ())
            )
            for name in UBUNTU_COMPONENTS
        }
        _release(
            top / "dists" / suite,
            indexes,
            key,
            Origin="Ubuntu",
            Label="Ubuntu",
            Suite=suite,
            Codename="noble",
            Components=" ".join(UBUNTU_COMPONENTS),
            Architectures=architecture,
        )
    key.write_keyring(top / "keyring.gpg")


def build(top: Path, base: Base, architecture: str) -> dict[str, str]:
    """Returns the fingerprint of each signer."""
    with signing_keys(SIGNERS) as keys:
        for name, key in keys.items():  # For the rpm repositories, which are built later.
            write(top.parent / f"keys/{name}.asc", key.secret, 0o600)

        kernels = [p for k in catalog.KERNELS for p in catalog.kernel_packages(k, architecture)]
        flat(top / "kernel", kernels, keys["kernel"], Origin="Lab")
        write(top / "kernel/key.asc", keys["kernel"].public)
        _ubuntu(top / "ubuntu", architecture, keys["kernel"])

        for dist, key_file, driver, versions in (
            ("debian13", "8793F200.pub", catalog.debian_driver, catalog.DEBIAN_DRIVERS),
            ("ubuntu2404", "3bf863cc.pub", nvidia_ubuntu.driver, nvidia_ubuntu.VERSIONS),
        ):
            extras = (*datacenter.fabric(versions, architecture), *datacenter.dcgm(architecture))
            packages = (*driver(architecture), *extras, *datacenter.libraries(architecture))
            folder = top / "cuda" / dist / {"amd64": "x86_64", "arm64": "sbsa"}[architecture]
            flat(folder, packages, keys["driver"], Origin="NVIDIA", Label="NVIDIA CUDA")
            write(folder / key_file, keys["driver"].public)
            write(folder / "7fa2af80.pub", keys["retired"].public)

        for version in runfile.VERSIONS:
            write(top / runfile.path(version, architecture), runfile.build(version, architecture))

        folder = top / "toolkit/stable/deb" / architecture
        flat(folder, catalog.toolkit(architecture), keys["toolkit"], Origin="NVIDIA")
        write(top / "toolkit/gpgkey", keys["toolkit"].public)

        for system, number, codename in (("debian", "13", "trixie"), ("ubuntu", "24.04", "noble")):
            folder = top / "docker" / system
            packages = catalog.docker(base, f"{system}.{number}~{codename}", architecture)
            index = _pool(folder, f"dists/{codename}/pool/stable/{architecture}", packages)
            _release(
                folder / "dists" / codename,
                {f"stable/binary-{architecture}/Packages": index},
                keys["docker"],
                Origin="Docker",
                Label="Docker CE",
                Suite=codename,
                Components="stable",
                Architectures=architecture,
            )
            write(folder / "gpg", keys["docker"].public)
        return {name: key.fingerprint for name, key in keys.items()}
