"""The key that DKMS signs with: the node's own, or the operator's."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass

from provisioner.node import signing as paths
from provisioner.outcome import Finding, error, warning
from provisioner.planning.model import Draft, Node
from provisioner.planning.repositories import HEADER
from provisioner.planning.steps import File
from provisioner.survey.signing import Certificate, Standing, parse_certificate
from provisioner.wording import listed

DKMS_CONFIG = File(
    path="/etc/dkms/framework.conf.d/zz-provision-signing.conf",
    content=f"{HEADER}mok_signing_key={paths.OWN_KEY}\nmok_certificate={paths.OWN_CERTIFICATE}\n",
)


@dataclass(frozen=True)
class Key:
    """The key that DKMS will sign with."""

    path: str
    certificate_path: str
    certificate: Certificate | None
    exists: bool
    standing: Standing


def _may_be_dkms_2(node: Node) -> bool:
    """Ubuntu 22.04's own, which reads no signing settings and always takes shim's key."""
    version, os = node.facts.version_of("dkms"), node.facts.os
    return os.id == "ubuntu" and (version.startswith("2.") if version else os.version == "22.04")


def _operators_certificate(node: Node) -> bytes:
    """As DER. Of a chain, the first is the key's own."""
    return base64.b64decode(re.split(r"-----.*-----", node.settings.signing_certificate or "")[1])


def dkms_key(node: Node) -> Key:
    signing = node.facts.module.signing
    if node.settings.signing_key:
        own = parse_certificate(_operators_certificate(node))
        return Key(paths.OWN_KEY, paths.OWN_CERTIFICATE, own, True, signing.standing(own))
    named = {name: value for name, (value, _) in signing.settings.items()}
    if node.facts.os.id == "ubuntu" and (_may_be_dkms_2(node) or "mok_signing_key" not in named):
        path, public = paths.SHIM_KEY, paths.SHIM_CERTIFICATE
    else:
        path = named.get("mok_signing_key", paths.DKMS_KEY)
        public = named.get("mok_certificate", paths.DKMS_CERTIFICATE)
    certificate = signing.certificates.get(public)
    # Without both halves, DKMS makes a new pair.
    exists = path not in signing.absent_keys and bool(certificate or public in signing.verdicts)
    standing = signing.standing(certificate, public) if exists else "unknown"
    return Key(path, public, certificate, exists, standing)


def plan_operators_key(node: Node, draft: Draft) -> None:
    signing, secret = node.facts.module.signing, node.settings.signing_key or ""
    der = _operators_certificate(node)
    places = {paths.OWN_KEY: paths.OWN_CERTIFICATE}
    if _may_be_dkms_2(node):
        places[paths.SHIM_KEY] = paths.SHIM_CERTIFICATE
    files = list(node.lacking(DKMS_CONFIG))
    for private, public in places.items():
        if private not in signing.operators_keys:
            files.append(File(path=private, content=secret, mode="0600"))
        if signing.certificates.get(public) != parse_certificate(der):
            files.append(File(path=public, content=base64.b64encode(der).decode(), base64=True))
    if files:
        draft.needs.files += files
        draft.change("driver-signing-key", "Have DKMS sign with provision_signing_key")
    draft.findings.extend(_rival_keys(node, parse_certificate(der)))


def plan_withdrawal(node: Node, draft: Draft) -> tuple[str, ...]:
    """Once its setting is gone: the key's files, to be deleted with no copy for a rollback."""
    signing = node.facts.module.signing
    if node.settings.signing_key or DKMS_CONFIG.path not in node.facts.own_files:
        return ()
    ours = signing.certificates.get(paths.OWN_CERTIFICATE)
    files = [DKMS_CONFIG.path, paths.OWN_KEY, paths.OWN_CERTIFICATE]
    if ours and signing.certificates.get(paths.SHIM_CERTIFICATE) == ours:
        files += [paths.SHIM_KEY, paths.SHIM_CERTIFICATE]
    usual = (paths.DKMS_KEY, paths.DKMS_CERTIFICATE)
    key, public = (
        (paths.SHIM_KEY, paths.SHIM_CERTIFICATE) if node.facts.os.id == "ubuntu" else usual
    )
    has_another = (
        key not in (*files, *signing.absent_keys)
        and signing.standing(signing.certificates.get(public), public) == "enrolled"
    )
    if signing.enforcer and not has_another:
        draft.findings.append(
            warning(
                "signing-key-left",
                f"provision_signing_key is not set, but the key stays in {paths.OWN_KEY}: under "
                f"{signing.enforcer}, the next kernel's module would not load without it.",
                f"Set it again, or enrol a key of the node's own as {key} and {public}.",
            )
        )
        return ()
    draft.change(
        "driver-signing-key", f"Delete the signing key that is no longer set: {listed(files)}"
    )
    return tuple(files)


def _rival_keys(node: Node, wanted: Certificate | None) -> Iterator[Finding]:
    signing = node.facts.module.signing
    places = {place for _, place in signing.settings.values()}
    later = [place for place in places if place > DKMS_CONFIG.path]
    shims = signing.certificates.get(paths.SHIM_CERTIFICATE)
    ours = (None, wanted, signing.certificates.get(paths.OWN_CERTIFICATE))
    if later:
        yield error(
            "signing-key-conflict",
            f"{later[0]} would make DKMS sign with another key than provision_signing_key.",
            "Remove its mok_signing_key and mok_certificate, or remove the setting.",
        )
    elif _may_be_dkms_2(node) and shims not in ours and paths.SHIM_KEY not in signing.absent_keys:
        yield error(
            "signing-key-conflict",
            f"DKMS 2 signs only with {paths.SHIM_KEY}, and provision will not overwrite the "
            "node's own key there.",
            f"Move that file and {paths.SHIM_CERTIFICATE} elsewhere, or remove "
            "provision_signing_key to sign with them.",
        )


def plan_signing_tools(node: Node, draft: Draft) -> None:
    """DKMS 3 needs none: it takes sign-file from the kernel's headers."""
    if not _may_be_dkms_2(node):
        return
    if "kmodsign" not in node.facts.programs:
        draft.needs.install["sbsigntool"] = None
        draft.change("driver-signing-tools", "Install sbsigntool")
    if "update-secureboot-policy" not in node.facts.programs:
        draft.findings.append(
            error(
                "signing-tool-missing",
                "DKMS 2 signs nothing without update-secureboot-policy, which the node lacks.",
                "Install shim-signed, which changes how the node boots, or install DKMS 3.",
            )
        )
