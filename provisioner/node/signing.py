"""Collect which keys the kernel trusts and which one DKMS signs with. No private key leaves."""

import base64
import binascii
import os
import re
from typing import Dict, List

from provisioner.node.system import Json, matches, read, read_bytes, reveal

SECRET = "provision-secret:signing-key"
OWN_KEY = "/etc/dkms/provision-signing.key"
OWN_CERTIFICATE = "/etc/dkms/provision-signing.der"
SHIM_KEY = "/var/lib/shim-signed/mok/MOK.priv"
SHIM_CERTIFICATE = "/var/lib/shim-signed/mok/MOK.der"
DKMS_KEY = "/var/lib/dkms/mok.key"
DKMS_CERTIFICATE = "/var/lib/dkms/mok.pub"
DKMS_CONFIGS = ("/etc/dkms/framework.conf", "/etc/dkms/framework.conf.d/*.conf")
# Shim splits a list that is too long for one variable into MokListRT, MokListRT1 and so on.
EFI_VARIABLES = ("MokListRT*", "MokListXRT*", "MokNew", "MokSBStateRT", "db")
# A sequence that starts with a long sequence. A private key starts with a number.
CERTIFICATE = re.compile(rb"\x30\x82(..)\x30(?:\x82..|\x81.)[\xa0\x02]", re.DOTALL)
MOST_BYTES = 1024 * 1024


def collect(secure_boot: bool) -> Json:
    settings = _dkms_settings()
    named = {name: value for _, name, value in settings}
    keys = {OWN_KEY, SHIM_KEY, DKMS_KEY, named.get("mok_signing_key", DKMS_KEY)}
    paths = {OWN_CERTIFICATE, SHIM_CERTIFICATE, DKMS_CERTIFICATE, named.get("mok_certificate", "")}
    certificates = {path: _certificate(path) for path in paths}
    return {
        "dkms_settings": settings,
        "certificates": {path: _text(data) for path, data in certificates.items() if data},
        "absent_keys": sorted(key for key in keys if key != "pkcs11:" and not os.path.isfile(key)),
        "operators_keys": [key for key in (OWN_KEY, SHIM_KEY) if _is_operators(key)],
        "efi": _efi_variables() if secure_boot else {},
        "keyring": re.findall(r" asymmetri +(.*): \S+ \S+ \[", read("/proc/keys") or ""),
    }


def _bytes(path: str) -> bytes:
    return read_bytes(path, MOST_BYTES) or b""


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _dkms_settings() -> List[List[str]]:
    """File, name and value, in the order that DKMS 3 reads them."""
    pattern = r"""^[ \t]*(?:export\s+)?(mok_signing_key|mok_certificate)=["']?([^\s"']+)"""
    found = []
    for path in matches(*DKMS_CONFIGS):
        for name, value in re.findall(pattern, read(path) or "", re.MULTILINE):
            value = re.sub(r"\$kernelver\b|\$\{kernelver\}", os.uname().release, value)
            # The address of a key in a token can hold its PIN.
            found.append([path, name, "pkcs11:" if value.startswith("pkcs11:") else value])
    return found


def _certificate(path: str) -> bytes:
    """As DER, and nothing else that the file holds."""
    data = _bytes(path)
    armoured = re.search(rb"-----BEGIN CERTIFICATE-----(.*?)-----END", data, re.DOTALL)
    try:
        data = base64.b64decode(armoured.group(1)) if armoured else data
    except binascii.Error:
        return b""
    start = CERTIFICATE.match(data)
    return data[: 4 + int.from_bytes(start.group(1), "big")] if start else b""


def _is_operators(path: str) -> bool:
    secret = reveal(SECRET)
    return secret != SECRET and read(path) == secret and not os.stat(path).st_mode & 0o077


def _efi_variables() -> Dict[str, str]:
    found = {}
    for name in EFI_VARIABLES:
        # The kernel's copy of shim's table is whole. In efivars, four bytes of attributes lead.
        table = b"".join(map(_bytes, matches("/sys/firmware/efi/mok-variables/" + name)))
        pieces = {
            os.path.basename(path).partition("-")[0]: _bytes(path)[4:]
            for path in matches(f"/sys/firmware/efi/efivars/{name}-*")
        }
        data = table or b"".join(pieces[each] for each in sorted(pieces))
        if data:
            found[name.rstrip("*")] = _text(data)
    return found
