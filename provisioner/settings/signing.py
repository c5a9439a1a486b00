"""The module signing key and its certificate must be a pair that a kernel can check."""

from collections.abc import Mapping

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from provisioner.errors import Problem
from provisioner.settings import pem

KEY, CERTIFICATE = "provision_signing_key", "provision_signing_certificate"


def signing_problems(variables: Mapping[str, object]) -> dict[str, Problem]:
    """By variable name. Each of the two that is given has passed validation by itself."""
    given = [name for name in (KEY, CERTIFICATE) if variables.get(name) is not None]
    if len(given) == 1:
        other = CERTIFICATE if given == [KEY] else KEY
        return {given[0]: Problem(f"{given[0]} is set without {other}.", "Set both, or neither.")}
    if not given:
        return {}
    text = pem.private_key(variables[KEY]).encode()
    key = serialization.load_pem_private_key(text, None, unsafe_skip_rsa_key_validation=True)
    if not isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
        return {KEY: Problem(f"{KEY} is of a kind that cannot sign modules.", "Use an RSA key.")}
    certificate = x509.load_pem_x509_certificate(pem.certificates(variables[CERTIFICATE]).encode())
    try:
        if certificate.public_key() == key.public_key():
            return {}
    except (ValueError, UnsupportedAlgorithm):
        pass
    fix = "Give the key's own certificate, and put it first if the file holds a chain."
    return {CERTIFICATE: Problem(f"{CERTIFICATE} is not the certificate of {KEY}.", fix)}
