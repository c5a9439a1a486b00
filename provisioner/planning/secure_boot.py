"""Secure Boot and its kin: will the kernel take the module's signature?"""

import shlex
from collections.abc import Iterator

from provisioner.outcome import Finding, error, warning
from provisioner.planning.model import Draft, Node
from provisioner.planning.signing_key import Key, dkms_key, plan_operators_key, plan_signing_tools
from provisioner.survey.signing import Signature
from provisioner.wording import listed

AT_THE_CONSOLE = (
    "reboot and, at the console, press a key when shim asks, choose Enroll MOK, Continue and Yes, "
    "and type the one-time password; then run provision again"
)


def needs_signed_modules(node: Node) -> bool:
    """Whether the kernel would refuse a module that DKMS builds."""
    return bool(node.facts.module.signing.enforcer) and dkms_key(node).standing != "enrolled"


def signs(node: Node) -> bool:
    """Whether it matters which key a module is signed with."""
    return bool(node.facts.module.signing.enforcer or node.settings.signing_key)


def installer_options(node: Node) -> tuple[str, ...]:
    """An old nvidia-installer loads the modules that it builds, so it must sign them itself."""
    key = dkms_key(node)
    if not (node.facts.module.signing.enforcer and key.exists):
        return ()
    return (
        f"--module-signing-secret-key={key.path}",
        f"--module-signing-public-key={key.certificate_path}",
    )


def wrongly_signed(node: Node, kernels: tuple[str, ...]) -> list[str]:
    """The kernels whose module is built, but not signed as it must be."""
    if not signs(node):
        return []
    key, module = dkms_key(node), node.facts.module
    if key.certificate is None and key.standing == "enrolled":
        return []  # only mokutil has seen the certificate, so no signature can be compared

    def is_right(signature: Signature | None) -> bool:
        own = key.certificate is not None and key.certificate.signature == signature
        if node.settings.signing_key or signature is None:
            return own
        return (own and key.standing == "enrolled") or module.signing.accepts(signature)

    built = node.facts.driver.built
    return [each for each in kernels if each in built and not is_right(module.signatures.get(each))]


def plan_signing(node: Node, builds: bool, resigned: list[str], draft: Draft) -> None:
    """For a driver that DKMS builds. `resigned` are the kernels of `wrongly_signed`."""
    enforcer = node.facts.module.signing.enforcer
    if node.settings.signing_key:
        plan_operators_key(node, draft)
    if needs_signed_modules(node):
        draft.findings.append(_not_enrolled(node, builds, resigned))
    elif enforcer and resigned:
        draft.repair(
            "secure-boot-unsigned",
            f"Under {enforcer}, kernel {listed(resigned)} refuses its NVIDIA module, or will: it "
            "is not signed with the enrolled key.",
            "builds the module again and signs it",
        )
    if builds and signs(node):
        plan_signing_tools(node, draft)


def check_prebuilt(node: Node, kernels: tuple[str, ...]) -> Iterator[Finding]:
    """For modules that DKMS cannot build again. A distribution's key is part of its kernel."""
    module = node.facts.module
    unsigned = [k for k in kernels if k in node.facts.driver.built and k not in module.signatures]
    loads = node.facts.driver.loaded is not None and unsigned == [node.facts.kernels.running]
    if module.signing.enforcer and unsigned and not loads:
        yield error(
            "secure-boot-unsigned",
            f"Under {module.signing.enforcer}, kernel {listed(unsigned)} refuses its NVIDIA "
            "module, which is not signed and not from DKMS.",
            "Remove that module and the driver's packages, then run provision again.",
        )


def _not_enrolled(node: Node, builds: bool, resigned: list[str]) -> Finding:
    key, enforcer = dkms_key(node), node.facts.module.signing.enforcer
    whose = "provision_signing_certificate" if node.settings.signing_key else key.certificate_path
    cause = {
        "pending": f"the enrolment of {whose} still waits at the console",
        "db-only": f"{whose} is only in the firmware's db, which this kernel may not trust",
        "revoked": f"{whose} is on shim's list of forbidden keys",
    }.get(key.standing, f"{whose} is not enrolled" if key.exists else "DKMS has no signing key")
    module = "the module that is installed" if resigned else "the module"
    if builds:
        message = f"Under {enforcer} the kernel would refuse {module}: {cause}."
        return error("secure-boot-unsigned", message, _enrolment(node, key))
    message = f"Under {enforcer} the next kernel's module will be refused: {cause}."
    return warning("secure-boot-unsigned", message, _enrolment(node, key))


def _enrolment(node: Node, key: Key) -> str:
    signed = ""
    if node.facts.os.id == "ubuntu":
        signed = " Or set provision_driver_source: distro, for the modules that Ubuntu signs."
    if node.facts.module.signing.enforcer != "Secure Boot":
        return (
            "A kernel trusts enrolled keys only under Secure Boot. Turn that on and run provision "
            "again for the steps, or boot without lockdown= and module.sig_enforce=1." + signed
        )
    if key.standing == "pending":
        return f"To finish it, {AT_THE_CONSOLE}.{signed}"
    if key.standing in ("revoked", "db-only"):
        return (
            "mokutil will not enrol this certificate. Give a new pair in provision_signing_key and "
            f"provision_signing_certificate, and run provision again for the steps.{signed}"
        )

    dnf = node.uses_dnf
    first, public = "On the node", key.certificate_path
    commands = [f"{'dnf' if dnf else 'apt-get update && apt-get'} install -y mokutil openssl"]
    if node.settings.signing_key:
        first, public = (
            "Copy the certificate to the node as signing.pem (PEM). There",
            "signing.der",
        )
        commands.append(f"openssl x509 -in signing.pem -outform DER -out {public}")
    elif not key.exists:
        folders = dict.fromkeys(shlex.quote(path.rpartition("/")[0]) for path in (key.path, public))
        commands += [
            f"mkdir -p {' '.join(folders)}",
            "openssl req -new -x509 -nodes -days 36500 -newkey rsa:2048 -subj /CN=DKMS "
            f"-addext extendedKeyUsage=codeSigning -keyout {shlex.quote(key.path)} -outform DER "
            f"-out {shlex.quote(public)}",
        ]
    commands.append(f"mokutil --import {shlex.quote(public)}")
    steps = listed((f"`{command}`" for command in commands), "and")
    return (
        f"{first}, as root, run {steps}, which asks for a one-time password. "
        f"Next, {AT_THE_CONSOLE}.{signed} Or turn Secure Boot off."
    )
