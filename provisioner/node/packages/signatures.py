"""Check vendors' signatures with this machine's own programs, against given keys and no others.

No key is imported anywhere but in a temporary folder. The builder checks with these functions too.
"""

import base64
import gzip
import hashlib
import os
import re
import tempfile
from typing import Dict, Iterable, List, Sequence, Set

from provisioner.node.packages import bundled, sandbox
from provisioner.node.system import Json, has_program, matches, run

DEADLINE = 1800
STRICT = ("_pkgverify_level all", "_pkgverify_flags 0x0", "_vsflags_verify 0x0", "_keyring rpmdb")
# As apt 3 looks for them, so that sqv accepts what apt would.
SEQUOIA_POLICIES = (
    "/etc/crypto-policies/back-ends/apt-sequoia.config",
    "/var/lib/crypto-config/profiles/current/apt-sequoia.config",
    "/etc/crypto-policies/back-ends/sequoia.config",
    "/var/lib/crypto-config/profiles/current/sequoia.config",
    "/usr/share/apt/default-sequoia.config",
)
# SHA-256 and SHA-512 in apt's Release and Packages, and in dnf's repomd.xml and primary.xml.
CHECKSUMS = (
    rb"\n ([0-9a-f]{64,128}) +\d+ \S",
    rb"\nsha(?:256|512): *([0-9a-f]{64,128})",
    rb"checksum [^<>]*>([0-9a-f]{64,128})<",
)


def check(keys: List[str], keyring: str, indexes: List[Json], rpms: List[str]) -> Json:
    """`keys` are armoured, and `keyring` is the same keys as one binary file, in base64.

    Each of `indexes` has the paths of a `release`, its `signature`, an `index` and its `packages`.
    """
    with tempfile.TemporaryDirectory(dir=bundled.STAGING) as folder:
        return {
            "indexes": [_chain(base64.b64decode(keyring), folder, **each) for each in indexes],
            "rpms": check_rpms(rpms, keys, folder) if rpms else {},
        }


def _chain(
    keyring: bytes, folder: str, release: str, signature: str, index: str, packages: List[str]
) -> Json:
    return {
        "signature": check_detached(signature, release, keyring, folder),
        "unlisted": unlisted(release, index, packages),
    }


def check_detached(signature: str, file: str, keyring: bytes, folder: str) -> Json:
    """Its status is 0 if one of the signatures is good. Debian's indexes have several."""
    ring = os.path.join(folder, "keys.gpg")
    with open(ring, "wb") as output:
        output.write(keyring)
    if has_program("sqv") and not has_program("gpgv"):
        found = matches(*SEQUOIA_POLICIES)
        policy = {"SEQUOIA_CRYPTO_POLICY": found[0]} if found else None
        return run(["sqv", f"--keyring={ring}", f"--signature-file={signature}", file], 120, policy)
    # A machine with no network often has a clock that is behind.
    options = [f"--homedir={folder}", f"--keyring={ring}", "--ignore-time-conflict"]
    done = run(["gpgv", *options, "--status-fd=1", "--", signature, file], 120)
    said = set(re.findall(r"^\[GNUPG:\] (\w+)", done["stdout"], re.MULTILINE))
    good = "GOODSIG" in said and "BADSIG" not in said
    return dict(done, status=0 if good else done["status"] or 1)


def unlisted(release: str, index: str, packages: Iterable[str]) -> List[str]:
    """The packages that the gzipped `index` lacks: all, unless `release` lists the index."""
    with open(release, "rb") as first, gzip.open(index) as second:
        in_release, text = _checksums_in(first.read()), second.read()
    sums = (hashlib.new(name, text).hexdigest() for name in ("sha256", "sha512"))
    known = _checksums_in(text) if any(each in in_release for each in sums) else set()
    return [
        path
        for path in packages
        if not any(bundled.checksum(path, name) in known for name in ("sha256", "sha512"))
    ]


def _checksums_in(text: bytes) -> Set[str]:
    text = text.lower()
    return {each.decode() for pattern in CHECKSUMS for each in re.findall(pattern, text)}


def check_rpms(files: Sequence[str], keys: Iterable[str], folder: str) -> Dict[str, Json]:
    """What rpm says of each package that it rejects. `stderr` tells of keys that it rejects."""
    rpmkeys = ["rpmkeys", f"--dbpath={folder}/db", *(f"--define={each}" for each in STRICT)]
    complaints = ""
    for key in keys:
        sandbox.write(f"{folder}/key.asc", key)
        done = run([*rpmkeys, "--import", f"{folder}/key.asc"], 120)
        complaints += "" if done["status"] == 0 else done["stderr"]
    said = run([*rpmkeys, "--checksig", "--", *files], DEADLINE)["stdout"].splitlines()
    return {
        file: dict(run([*rpmkeys, "--checksig", "--verbose", "--", file], 300), stderr=complaints)
        for file in files
        if f"{file}: digests signatures OK" not in said
    }
