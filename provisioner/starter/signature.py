"""What vouches for the manifest, and who signed it as ssh-keygen sees it."""

import hashlib
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import List, Optional, Tuple

from .archive import Archive
from .refusal import Refusal
from .vouching import operator_vouches, other_digest, unvouched, was_made_here

NAMESPACE = "provision-bundle"
KEY = r"(?:ssh|ecdsa|sk)-\S+\s+AAAA"


def check_vouched(bundle: Archive, trust: Optional[str], digests: List[str]) -> None:
    """This code came in the bundle, so it stops a wrong or damaged one, and not a forged one."""
    name, bundle_id = bundle.name, hashlib.sha256(bundle.manifest).hexdigest()
    named = bundle_id in digests
    signer, allowed = _signature(bundle, [] if trust is None else _allowed_signers(trust), named)
    if allowed:
        print(f"{name} is signed by the trusted key {signer}.")
    elif named:
        print(f"{name} has the digest that was given.")
    elif trust is not None and signer:
        fix = f"Do not use it, unless that key is your builder's: then add the key to {trust}."
        raise Refusal(f"{name} is signed by {signer}, which {trust} does not allow.", fix)
    elif digests:
        raise Refusal(*other_digest(name, bundle_id))
    elif trust is not None:
        fix = "Make it with --sign KEY, or give its digest with --digest."
        raise Refusal(f"{name} is not signed, and --trust asks for a signature.", fix)
    elif not (was_made_here(bundle_id) or operator_vouches(name, bundle_id, signer)):
        raise Refusal(*unvouched(name, signer))


def _signature(bundle: Archive, signers: List[str], named: bool) -> Tuple[Optional[str], bool]:
    """The signer, and whether `signers` allow it. `named` says that a digest vouches already."""
    name, manifest, signature = bundle.name, bundle.manifest, bundle.read("manifest.json.sig")
    if signature is None:
        return None, False
    with tempfile.TemporaryDirectory() as folder:
        signed = Path(folder, "signature")
        signed.write_bytes(signature)
        good, said = _keygen(["check-novalidate", "-n", NAMESPACE, "-s", str(signed)], manifest)
        if not good and re.search("^usage:|^absent$", said, re.M):
            if named or not signers:
                return "a key that this machine cannot check", False
            cause = f"The signature of {name} cannot be checked without OpenSSH 8.2's ssh-keygen."
            raise Refusal(cause, "Install it, or give the bundle's digest with --digest.")
        if not good:
            raise bundle.damaged("its signature is not that of its manifest")
        signer = said.partition(" key ")[2].strip()
        return signer, any(_allows(line, manifest, signed) for line in signers)


def _allowed_signers(trust: str) -> List[str]:
    fix = "Give --trust the signer's .pub file, or an allowed_signers file."
    try:
        text = Path(trust).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as cause:
        raise Refusal(f"{trust} cannot be read: {cause.strerror}.", fix) from None
    lines = [line.strip() for line in text.splitlines() if re.search(KEY, line)]
    keys = [f"* {line}" if re.match(KEY, line) else line for line in lines if line[0] != "#"]
    if not keys:
        raise Refusal(f"{trust} holds no public SSH key.", fix)
    return keys


def _allows(line: str, manifest: bytes, signed: Path) -> bool:
    """One line at a time: find-principals stops at a key's first, whatever its namespaces."""
    allowed = signed.with_name("allowed_signers")
    allowed.write_text(f"{line}\n", encoding="utf-8")
    files = ["-f", str(allowed), "-s", str(signed)]
    found, principals = _keygen(["find-principals", *files], b"")
    verify = ["verify", "-n", NAMESPACE, *files, "-I"]
    return found and any(_keygen([*verify, each], manifest)[0] for each in principals.splitlines())


def _keygen(arguments: List[str], given: bytes) -> Tuple[bool, str]:
    if not shutil.which("ssh-keygen"):
        return False, "absent"
    argv = ["ssh-keygen", "-Y", *arguments]
    done = subprocess.run(argv, input=given, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    said = done.stderr if done.returncode else done.stdout
    return done.returncode == 0, said.decode(errors="replace")
