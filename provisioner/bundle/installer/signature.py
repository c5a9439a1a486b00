"""What vouches for the manifest, and who signed it as ssh-keygen sees it."""

import hashlib
from pathlib import Path
from typing import List, Optional, Tuple

from . import ssh_keygen
from .archive import Archive
from .errors import InstallError
from .vouching import operator_vouches, other_digest, unvouched, was_made_here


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
        raise InstallError(f"{name} is signed by {signer}, which {trust} does not allow.", fix)
    elif digests:
        raise InstallError(*other_digest(name, bundle_id))
    elif trust is not None:
        fix = "Make it with --sign KEY, or give its digest with --digest."
        raise InstallError(f"{name} is not signed, and --trust asks for a signature.", fix)
    elif not (was_made_here(bundle_id) or operator_vouches(name, bundle_id, signer)):
        raise InstallError(*unvouched(name, signer))


def _signature(bundle: Archive, signers: List[str], named: bool) -> Tuple[Optional[str], bool]:
    """The signer, and whether `signers` allow it. `named` says that a digest vouches already."""
    name, manifest, signature = bundle.name, bundle.manifest, bundle.read("manifest.json.sig")
    if signature is None:
        return None, False
    try:
        signer, allowed = ssh_keygen.check(manifest, signature, signers)
    except ssh_keygen.Unavailable:
        if named or not signers:
            return "a key that this machine cannot check", False
        cause = f"The signature of {name} cannot be checked without OpenSSH 8.2's ssh-keygen."
        raise InstallError(
            cause, "Install it, or give the bundle's digest with --digest."
        ) from None
    if signer is None:
        raise bundle.damaged("its signature is not that of its manifest")
    return signer, allowed


def _allowed_signers(trust: str) -> List[str]:
    fix = "Give --trust the signer's .pub file, or an allowed_signers file."
    try:
        text = Path(trust).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as cause:
        raise InstallError(f"{trust} cannot be read: {cause.strerror}.", fix) from None
    keys = ssh_keygen.allowed_signers(text)
    if not keys:
        raise InstallError(f"{trust} holds no public SSH key.", fix)
    return keys
