"""Certificates and keys, given as PEM text or as the path of a file on the controller."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from provisioner.errors import Problem

MOST_BYTES = 1024 * 1024
KEY, CERTIFICATE = "provision_signing_key", "provision_signing_certificate"


def _bytes(value: object, what: str) -> bytes:
    if not isinstance(value, str):
        raise ValueError(f"must be {what} in PEM form, or the path of one")
    if "-----BEGIN" in value:
        return value.encode()
    try:
        with Path(os.path.expanduser(value.strip())).open("rb") as file:
            return file.read(MOST_BYTES)
    except (OSError, ValueError, RuntimeError):
        raise ValueError(
            f"must be {what} in PEM form, or the path of a readable one on the controller"
        ) from None


def certificates(value: object) -> str:
    """The certificates alone, as PEM. The file may also hold a key, which is dropped."""
    data = _bytes(value, "a certificate")
    blocks = re.findall(rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", data, re.S)
    try:
        found = [*map(x509.load_pem_x509_certificate, blocks)] or [
            x509.load_der_x509_certificate(data)
        ]
    except (ValueError, x509.InvalidVersion):
        raise ValueError("must hold an X.509 certificate, as PEM or DER") from None
    return "".join(each.public_bytes(serialization.Encoding.PEM).decode() for each in found)


def private_key(value: object) -> str:
    data = _bytes(value, "a private key")
    try:
        key = serialization.load_pem_private_key(data, None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("must hold a private key in PEM form, with no passphrase") from None
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


def signing_problems(variables: Mapping[str, object]) -> dict[str, Problem]:
    """Check that the signing key and its certificate are a pair that a kernel can use.

    Each has passed validation by itself. The problems are by variable name.
    """
    if variables.get(KEY) is None or variables.get(CERTIFICATE) is None:
        return {}
    text = private_key(variables[KEY]).encode()
    key = serialization.load_pem_private_key(text, None, unsafe_skip_rsa_key_validation=True)
    if not isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
        return {KEY: Problem(f"{KEY} is of a kind that cannot sign modules.", "Use an RSA key.")}
    certificate = x509.load_pem_x509_certificate(certificates(variables[CERTIFICATE]).encode())
    try:
        if certificate.public_key() == key.public_key():
            return {}
    except (ValueError, UnsupportedAlgorithm):
        pass
    fix = "Give the key's own certificate, and put it first if the file holds a chain."
    return {CERTIFICATE: Problem(f"{CERTIFICATE} is not the certificate of {KEY}.", fix)}
