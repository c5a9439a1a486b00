"""A manifest's signature, made and checked by ssh-keygen."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from provisioner.bundle.errors import reading, refusal, writing
from provisioner.bundle.installer import ssh_keygen
from provisioner.wording import excerpt

LARGEST_SIGNATURE = 64 * 1024
LARGEST_TRUST = 1024 * 1024
OPENSSH = "OpenSSH 8.2 or newer: openssh-client on Debian or Ubuntu, openssh on Fedora or EL."


@contextlib.contextmanager
def _with_keygen() -> Iterator[None]:
    try:
        with writing(Path(tempfile.gettempdir())):
            yield
    except ssh_keygen.Unavailable as failure:
        raise refusal(str(failure), f"Install {OPENSSH}") from None


def _sign(manifest: bytes, key: Path, **how: Any) -> bytes | str:
    """The signature, or ssh-keygen's complaint."""
    # From a file, which leaves the terminal to ssh-keygen for a passphrase.
    with _with_keygen(), tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "manifest")
        file.write_bytes(manifest)
        options = ("-q", "-n", ssh_keygen.NAMESPACE, "-f", str(key.absolute()))
        done = ssh_keygen.keygen("sign", *options, str(file), **how)
        if done.returncode:
            return excerpt(done.stderr.decode(errors="replace").replace("@", ""), lines=6)
        return file.with_suffix(".sig").read_bytes()


def _unusable(key: Path, complaint: str) -> Exception:
    return refusal(
        f"ssh-keygen cannot sign with {key}: {complaint}",
        "Give --sign a private SSH key that only you can read, or the .pub of one that ssh-agent "
        "holds. A passphrase needs a terminal. `ssh-keygen -t ed25519 -f KEY` makes a key.",
    )


def sign_manifest(manifest: bytes, key: Path) -> bytes:
    signed = _sign(manifest, key)
    if isinstance(signed, str):
        raise _unusable(key, signed)
    return signed


def check_key(key: Path) -> None:
    """Try the key without a terminal, so that its passphrase is asked for only once, later."""
    with reading(key):
        key.open("rb").close()
    signed = _sign(b"", key, stdin=subprocess.DEVNULL, start_new_session=True)
    if isinstance(signed, str) and not ("incorrect passphrase" in signed and _has_terminal()):
        raise _unusable(key, signed)


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDWR))
    except OSError:
        return False
    return True


def trusted_keys(trust: Path) -> list[str]:
    """The file's keys, as the lines of an allowed_signers file."""
    with reading(trust), open(trust, encoding="utf-8-sig", errors="replace") as file:
        keys = ssh_keygen.allowed_signers(file.read(LARGEST_TRUST))
    if not keys:
        raise refusal(
            f"{trust} holds no public SSH key.",
            "Give --trust the signer's .pub file, or an allowed_signers file.",
        )
    return keys


def check_signature(manifest: bytes, signature: bytes, keys: list[str]) -> tuple[str | None, bool]:
    with _with_keygen():
        return ssh_keygen.check(manifest, signature, keys)
