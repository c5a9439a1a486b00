"""Whether the kernel wants signed modules, and whose signatures it takes."""

import base64
import hashlib
import re
import uuid
import warnings
from collections.abc import Iterator
from typing import Literal

from cryptography import x509
from pydantic import Field

from provisioner.errors import ParseError
from provisioner.survey.raw import Survey
from provisioner.survey.sections import RawSigning
from provisioner.survey.system import parse_os
from provisioner.value import Value

X509_LIST = uuid.UUID("a5c059a1-94e4-4aa7-87b5-ab155c2bf072").bytes_le
# Their kernels check modules against the firmware's db too. An upstream kernel does not.
TRUSTING_DB = ("ubuntu", "rhel", "centos", "rocky", "almalinux")
# Not "already in the enrollment request", which still waits for a person at the console.
ENROLLED = re.compile(r"is already (enrolled|in db|in the built-in trusted keyring)")
LIST_HEADER, OWNER = 28, 16
UNREADABLE = (
    ValueError,
    TypeError,
    KeyError,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)

Enforcer = Literal["Secure Boot", "kernel lockdown", "module.sig_enforce"]
Standing = Literal["enrolled", "pending", "revoked", "db-only", "unknown"]


class Signature(Value):
    """How a module names the certificate that signed it."""

    issuer: str
    serial: int


class Certificate(Value):
    digest: str
    signature: Signature
    key_id: str | None


class Signing(Value):
    enforcer: Enforcer | None = None
    settings: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """DKMS 3's mok_signing_key and mok_certificate, each with the file that sets it."""
    certificates: dict[str, Certificate] = Field(default_factory=dict)
    absent_keys: tuple[str, ...] = ()
    operators_keys: tuple[str, ...] = ()
    """The files that hold provision_signing_key."""
    enrolled: tuple[Certificate, ...] = ()
    pending: tuple[Certificate, ...] = ()
    revoked: tuple[Certificate, ...] = ()
    db_only: tuple[Certificate, ...] = ()
    """In the firmware's db, where the kernel is not known to look for a module's key."""
    keyring: tuple[str, ...] = ()
    verdicts: dict[str, Standing] = Field(default_factory=dict)
    """What mokutil says of a certificate, by path."""

    def standing(self, certificate: Certificate | None, path: str = "") -> Standing:
        if certificate in self.revoked:
            return "revoked"
        if certificate in self.db_only:
            return "db-only"
        known = [each.rpartition(": ")[2] for each in self.keyring]
        if certificate and (certificate in self.enrolled or certificate.key_id in known):
            return "enrolled"
        return "pending" if certificate in self.pending else self.verdicts.get(path, "unknown")

    def accepts(self, signature: Signature) -> bool:
        """Of a key that is built into the kernel only the name is known, which others can share."""
        seen = [*self.enrolled, *self.revoked, *self.db_only, *self.certificates.values()]
        alike = [each for each in seen if each.signature.issuer == signature.issuer]
        if not alike:
            return any(f"{signature.issuer}: " in each for each in self.keyring)
        return any(self.standing(c) == "enrolled" for c in alike if c.signature == signature)


def parse_certificate(der: bytes) -> Certificate | None:
    """None for what is no certificate: firmware lists hold some that strict parsers refuse."""
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = x509.load_der_x509_certificate(der)
            serial, extensions = parsed.serial_number, [each.value for each in parsed.extensions]
            # modinfo shows the common name, or the last part of an issuer that has none.
            common = parsed.issuer.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
            names = [str(each.value) for each in common or list(parsed.issuer)[-1:]]
    except UNREADABLE:
        return None
    ids = (each.digest.hex() for each in extensions if isinstance(each, x509.SubjectKeyIdentifier))
    return Certificate(
        digest=hashlib.sha256(der).hexdigest(),
        signature=Signature(issuer=next(iter(names), ""), serial=serial),
        key_id=next(ids, None),
    )


def parse_signature_lists(data: bytes) -> Iterator[Certificate]:
    """The certificates in a run of EFI_SIGNATURE_LISTs."""
    while data:
        total, header, each = (int.from_bytes(data[at : at + 4], "little") for at in (16, 20, 24))
        if not LIST_HEADER + header <= total <= len(data) or each < OWNER:
            raise ParseError("an EFI signature list is cut short")
        entries = data[LIST_HEADER + header : total] if data.startswith(X509_LIST) else b""
        for start in range(0, len(entries), each):
            if certificate := parse_certificate(entries[start + OWNER : start + each]):
                yield certificate
        data = data[total:]


def parse_signature(modinfo: str) -> Signature | None:
    fields = dict(re.findall(r"^(signer|sig_key):[ \t]*(.*)", modinfo, re.MULTILINE))
    serial = fields.get("sig_key", "").strip()
    if "signer" not in fields or not re.fullmatch(r"[0-9A-F]{2}(:[0-9A-F]{2})*", serial):
        return None
    return Signature(issuer=fields["signer"].strip(), serial=int(serial.replace(":", ""), 16))


def parse_signing(survey: Survey) -> Signing:
    raw = survey.module.signing
    enforcer, verdicts = _enforcer(survey, raw), dict(_verdicts(survey))
    if raw is None:
        return Signing(enforcer=enforcer, verdicts=verdicts)

    def listed_in(*names: str) -> tuple[Certificate, ...]:
        lists = (_decoded(raw.efi.get(name, "")) for name in names)
        return tuple(each for data in lists for each in parse_signature_lists(data))

    files = {path: parse_certificate(_decoded(text)) for path, text in raw.certificates.items()}
    loaded = "/proc/driver/nvidia/version" in survey.files
    running = survey.modinfo.get(survey.required("/proc/sys/kernel/osrelease"), "")
    proven = parse_signature(running) if loaded else None
    trusting, db = parse_os(survey).id in TRUSTING_DB, listed_in("db")
    enrolled = (*listed_in("MokListRT"), *(c for c in db if trusting or c.signature == proven))
    return Signing(
        enforcer=enforcer,
        verdicts=verdicts,
        settings={name: (value, path) for path, name, value in raw.dkms_settings},
        certificates={path: each for path, each in files.items() if each},
        absent_keys=raw.absent_keys,
        operators_keys=raw.operators_keys,
        enrolled=enrolled,
        db_only=tuple(each for each in db if each not in enrolled),
        pending=listed_in("MokNew"),
        revoked=listed_in("MokListXRT"),
        keyring=raw.keyring,
    )


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        raise ParseError(f"expected base64, got {text!r:.40}") from None


def _enforcer(survey: Survey, raw: RawSigning | None) -> Enforcer | None:
    firmware = survey.secure_boot
    waived = raw is not None and _decoded(raw.efi.get("MokSBStateRT", "")) == b"\x01"
    lockdown = survey.files.get("/sys/kernel/security/lockdown", "")
    forced = survey.files.get("/sys/module/module/parameters/sig_enforce", "").strip()
    # Not every kernel takes Secure Boot as a reason to check.
    waived = waived or ("[none]" in lockdown and forced == "N")
    if firmware and not waived and "validation is disabled" not in firmware.state.stdout:
        return "Secure Boot"
    if re.search(r"\[(integrity|confidentiality)\]", lockdown):
        return "kernel lockdown"
    return "module.sig_enforce" if forced == "Y" else None


def _verdicts(survey: Survey) -> Iterator[tuple[str, Standing]]:
    for answer in survey.secure_boot.keys if survey.secure_boot else ():
        for line in answer.stdout.splitlines():
            if ENROLLED.search(line):
                yield line.split()[0], "enrolled"
            elif "already in the enrollment request" in line:
                yield line.split()[0], "pending"
