"""A manifest's signature, as ssh-keygen sees it. provision and its installer both use this."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, List, Optional, Tuple

NAMESPACE = "provision-bundle"
# ssh-keygen would ignore anything after the last line, which nobody has signed.
ARMOUR = rb"-----BEGIN SSH SIGNATURE-----\n([A-Za-z0-9+/=]+\n)+-----END SSH SIGNATURE-----\n"
PUBLIC_KEY = r"(?:ssh|ecdsa|sk)-\S+\s+AAAA[A-Za-z0-9+/]+"


class Unavailable(Exception):
    """This machine has no ssh-keygen that knows signatures. The text says which."""


def keygen(*arguments: str, **how: Any) -> "subprocess.CompletedProcess[bytes]":
    if not shutil.which("ssh-keygen"):
        raise Unavailable(
            "A bundle's signature needs ssh-keygen, and this machine does not have it."
        )
    argv = ["ssh-keygen", "-Y", *arguments]
    done = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **how)
    if done.returncode and re.search(rb"(?m)^usage:", done.stderr):
        raise Unavailable("This machine's ssh-keygen is too old for signatures.")
    return done


def allowed_signers(text: str) -> List[str]:
    """The keys of a .pub or an allowed_signers file, as lines of the latter."""
    lines = (line.strip() for line in text.splitlines())
    return [
        f"* {line}" if re.match(PUBLIC_KEY, line) else line
        for line in lines
        if not line.startswith("#") and re.search(PUBLIC_KEY, line)
    ]


def check(manifest: bytes, signature: bytes, keys: List[str]) -> Tuple[Optional[str], bool]:
    """The signer's fingerprint, None for a bad signature; and whether `keys` allow that signer."""
    if not re.fullmatch(ARMOUR, signature):
        return None, False
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "signature")
        file.write_bytes(signature)
        done = keygen("check-novalidate", "-n", NAMESPACE, "-s", str(file), input=manifest)
        fingerprint = re.search(rb"SHA256:[A-Za-z0-9+/]+", done.stdout)
        if done.returncode or not fingerprint:
            return None, False
        return fingerprint[0].decode(), any(_allows(key, manifest, file) for key in keys)


def _allows(key: str, manifest: bytes, signature: Path) -> bool:
    """One line at a time: find-principals stops at a key's first, whatever its namespaces."""
    allowed = signature.with_name("allowed_signers")
    allowed.write_text(f"{key}\n", encoding="utf-8")
    files = ("-f", str(allowed), "-s", str(signature))
    found = keygen("find-principals", *files, stdin=subprocess.DEVNULL)
    return any(
        keygen("verify", "-n", NAMESPACE, "-I", name, *files, input=manifest).returncode == 0
        for name in os.fsdecode(found.stdout).splitlines()
    )
