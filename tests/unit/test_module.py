"""What takes real keys, or more of modinfo than a case can say."""

import base64
import json
import struct
import subprocess
import uuid

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from provisioner.errors import ParseError
from provisioner.node import signing, system
from provisioner.planning.driver.secure_boot import DKMS_CONFIG, needs_signed_modules
from provisioner.planning.system.kernel import dkms_override
from provisioner.settings import secrets
from provisioner.settings.validate import InvalidSettings, validate
from provisioner.survey.signing import parse_signature_lists
from tests import keys
from tests.unit import nodes
from tests.unit.pipeline import plan_cases

SITE = keys.pair("Site modules")
# DKMS gives every key that it makes the same name.
OWN, EARLIER = keys.pair("DKMS module signing key"), keys.pair("DKMS module signing key")
JAMMY = {"os": {"VERSION_ID": "22.04", "VERSION_CODENAME": "jammy"}}
SHIM_TOOLS = {"programs": {"update-secureboot-policy": True}}
FROM_NVIDIA = {"provision_driver_source": "nvidia"}


def text(data):
    return base64.b64encode(data).decode()


def efi_list(*pairs):
    """As the UEFI specification lays it out, after a list of hashes that must be stepped over."""

    def one(kind, entry):
        sizes = struct.pack("<III", 44 + len(entry), 0, 16 + len(entry))
        return uuid.UUID(kind).bytes_le + sizes + bytes(16) + entry

    hashes = one("c1c41626-504c-4092-aca9-41f936934328", bytes(32))
    return hashes + b"".join(one("a5c059a1-94e4-4aa7-87b5-ab155c2bf072", p.der) for p in pairs)


def secure_boot(files=None, efi=None, **raw):
    """A node without mokutil. `files` are certificates by path, `efi` those in each variable."""
    section = {
        "dkms_settings": [],
        "certificates": {path: text(pair.der) for path, pair in (files or {}).items()},
        "absent_keys": [],
        "operators_keys": [],
        "efi": {name: text(efi_list(*pairs)) for name, pairs in (efi or {}).items()},
        "keyring": [],
    }
    firmware = {"state": {"status": 127}, "keys": []}
    return {"secure_boot": firmware, "module": {"signing": section | raw}}


def signed_by(pair):
    serial = pair.certificate.serial_number.to_bytes(20, "big").hex(":").upper()
    return f"\nsigner:         {pair.certificate.issuer.rfc4514_string()[3:]}\nsig_key: {serial}"


@pytest.fixture
def plan(store, monkeypatch):
    survey = nodes.survey

    def planned(collected, node="bare", modinfo="", settings=None):
        def with_modinfo(*arguments):
            raw = survey(*arguments)
            return raw | {"modinfo": {k: each + modinfo for k, each in raw["modinfo"].items()}}

        monkeypatch.setattr(nodes, "survey", with_modinfo)
        case = {"node": node, "collected": collected, "settings": settings or {}}
        plan_cases(store, {"gpu01": case})
        return store.load("gpu01")

    return planned


def faults(record):
    return [(f.severity, f.code) for f in record.outcome.findings if f.severity != "info"]


def written(record):
    return {file.path: file for file in record.plan.steps.packages.files}


BLOCKED = [("error", "secure-boot-unsigned")]
DKMS_PAIR = {signing.DKMS_CERTIFICATE: OWN}


def test_a_key_in_db_alone_counts_on_debian_only_if_the_loaded_module_proves_it(plan):
    key_id = x509.SubjectKeyIdentifier.from_public_key(SITE.key.public_key()).digest.hex()
    efi = {"MokListRT": [OWN], "db": [SITE]}
    collected = secure_boot(DKMS_PAIR, efi, keyring=[f"Site modules: {key_id}"])
    assert faults(plan(collected, "converged", signed_by(OWN), SITE.settings)) == BLOCKED
    assert faults(plan(collected, "converged", signed_by(SITE), SITE.settings)) == []


@pytest.mark.parametrize(("variable", "node"), [("MokListRT", "bare"), ("db", "rocky")])
def test_an_enrolled_key_is_found_without_mokutil(plan, variable, node):
    record = plan(secure_boot(DKMS_PAIR, {variable: [SITE, OWN]}), node)
    assert (faults(record), needs_signed_modules(record.node())) == ([], False)


@pytest.mark.parametrize(
    ("collected", "says"),
    [
        (secure_boot(), "-keyout /var/lib/dkms/mok.key"),
        (secure_boot(DKMS_PAIR, {"MokListRT": [EARLIER]}), "mok.pub is not enrolled"),
        (secure_boot(DKMS_PAIR, {"MokNew": [OWN]}), "still waits at the console"),
        (secure_boot(DKMS_PAIR, {"db": [OWN], "MokListXRT": [OWN]}), "forbidden"),
        (
            secure_boot(DKMS_PAIR, {"MokListRT": [OWN]}, absent_keys=[signing.DKMS_KEY]),
            "DKMS has no signing key",
        ),
        (secure_boot({signing.SHIM_CERTIFICATE: OWN}, {"MokListRT": [OWN]}), "no signing key"),
    ],
)
def test_any_other_key_blocks_the_install(plan, collected, says):
    record = plan(collected)
    assert (faults(record), needs_signed_modules(record.node())) == (BLOCKED, True)
    assert says in record.outcome.model_dump_json()


def test_shim_can_waive_the_check(plan):
    collected = secure_boot()
    collected["module"]["signing"]["efi"] = {"MokSBStateRT": text(b"\1")}
    assert faults(plan(collected)) == []


def test_ubuntus_steps_are_for_shims_key_and_name_the_signed_modules(plan):
    finding = plan(secure_boot(), "ubuntu", settings=FROM_NVIDIA).outcome.findings[0]
    assert f"mokutil --import {signing.SHIM_CERTIFICATE}" in finding.fix
    assert "provision_driver_source: distro" in finding.fix


def test_the_sites_own_dkms_key_counts_unless_dkms_is_too_old_to_read_it(plan):
    settings = [
        ["/etc/dkms/framework.conf", "mok_signing_key", "pkcs11:"],
        ["/etc/dkms/framework.conf", "mok_certificate", "/root/site.der"],
    ]
    collected = secure_boot({"/root/site.der": SITE}, {"db": [SITE]}, dkms_settings=settings)
    assert faults(plan(collected, "ubuntu", settings=FROM_NVIDIA)) == []
    assert faults(plan(collected | JAMMY | SHIM_TOOLS, "ubuntu", settings=FROM_NVIDIA)) == BLOCKED


def test_a_key_in_the_kernel_counts_where_there_is_no_secure_boot(plan):
    key_id = x509.SubjectKeyIdentifier.from_public_key(OWN.key.public_key()).digest.hex()
    collected = secure_boot(DKMS_PAIR, keyring=[f"DKMS module signing key: {key_id}"])
    enforced = {"files": {"/sys/module/module/parameters/sig_enforce": "Y"}}
    assert faults(plan({"module": collected["module"]} | enforced)) == []


@pytest.mark.parametrize("modinfo", ["", signed_by(EARLIER)], ids=["unsigned", "another key"])
def test_a_module_that_the_next_boot_would_refuse_is_built_again(plan, modinfo):
    tree = {"paths": {"/var/lib/dkms/nvidia/595.71.05/6.12.10-amd64/x86_64/module": 100}}
    record = plan(secure_boot(DKMS_PAIR, {"MokListRT": [OWN]}) | tree, "converged", modinfo)
    assert [each.code for each in record.plan.repairs] == ["secure-boot-unsigned"]
    assert [change.id for change in record.plan.changes] == ["driver-build"]
    assert [argv[1] for argv in record.plan.steps.driver.builds] == ["unbuild", "install"]


def test_a_module_with_a_good_signature_stays(plan):
    record = plan(secure_boot(DKMS_PAIR, {"MokListRT": [OWN]}), "converged", signed_by(OWN))
    assert (record.outcome.state, record.outcome.findings) == ("ok", ())


def test_a_working_node_whose_dkms_key_has_changed_is_warned(plan):
    record = plan(secure_boot(DKMS_PAIR, {"MokListRT": [SITE]}), "converged", signed_by(SITE))
    assert (record.outcome.state, faults(record)) == ("ok", [("warning", "secure-boot-unsigned")])


def test_the_operators_key_must_be_enrolled_even_if_the_nodes_is(plan):
    record = plan(secure_boot(DKMS_PAIR, {"MokListRT": [OWN]}), settings=SITE.settings)
    assert faults(record) == BLOCKED
    assert "mokutil --import signing.der" in record.outcome.findings[0].fix


def test_the_operators_key_goes_ahead_of_the_packages_and_into_no_record(plan):
    record = plan(secure_boot(efi={"MokListRT": [SITE]}), settings=SITE.settings)
    files = written(record)
    assert (files[signing.OWN_KEY].content, files[signing.OWN_KEY].mode) == (signing.SECRET, "0600")
    assert files[signing.OWN_CERTIFICATE].content == text(SITE.der)
    assert DKMS_CONFIG.path in files
    assert SITE.private().decode().splitlines()[5] not in record.model_dump_json()
    assert signing.SECRET == secrets.SIGNING_KEY


def test_a_node_with_the_operators_key_is_converged_until_that_changes(plan):
    collected = secure_boot(
        {signing.OWN_CERTIFICATE: SITE},
        {"MokListRT": [SITE, OWN]},
        operators_keys=[signing.OWN_KEY],
    ) | {"files": {DKMS_CONFIG.path: DKMS_CONFIG.content.strip()}}
    assert plan(collected, "converged", signed_by(SITE), SITE.settings).outcome.state == "ok"
    collected["module"]["signing"]["operators_keys"] = []
    changes = plan(collected, "converged", signed_by(SITE), OWN.settings).plan.changes
    assert [change.id for change in changes] == ["driver-signing-key", "driver-build"]


def test_dkms_2_gets_the_operators_key_as_shims_but_never_over_the_nodes_own(plan):
    def jammy(files, tools=SHIM_TOOLS):
        collected = secure_boot(files, {"MokListRT": [SITE, OWN]}) | JAMMY | tools
        return plan(collected, "ubuntu", settings=SITE.settings | FROM_NVIDIA)

    record = jammy({})
    assert {signing.SHIM_KEY, signing.SHIM_CERTIFICATE} <= set(written(record))
    assert "sbsigntool" in record.plan.steps.packages.model_dump_json()
    assert faults(jammy({signing.SHIM_CERTIFICATE: OWN})) == [("error", "signing-key-conflict")]
    assert faults(jammy({signing.SHIM_CERTIFICATE: OWN, signing.OWN_CERTIFICATE: OWN})) == []
    assert faults(jammy({}, tools={})) == [("error", "signing-tool-missing")]


def test_a_later_dkms_file_would_override_the_operators_key(plan):
    later = [["/etc/dkms/framework.conf.d/zzz.conf", "mok_signing_key", "/root/other.key"]]
    collected = secure_boot(efi={"MokListRT": [SITE]}, dkms_settings=later)
    assert faults(plan(collected, settings=SITE.settings)) == [("error", "signing-key-conflict")]


def test_a_signature_list_that_is_cut_short_is_refused():
    with pytest.raises(ParseError):
        list(parse_signature_lists(efi_list(OWN)[:-1]))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (SITE.der + SITE.private(Encoding.DER), SITE.der),
        (SITE.private() + SITE.pem.encode(), SITE.der),
        (SITE.private(), b""),
        (SITE.private(Encoding.DER), b""),
    ],
    ids=["both as DER", "both as PEM", "the key as PEM", "the key as DER"],
)
def test_no_key_leaves_the_node(tmp_path, monkeypatch, content, expected):
    public, private, config = tmp_path / "public", tmp_path / "private", tmp_path / "dkms.conf"
    public.write_bytes(content)
    private.write_bytes(SITE.private())
    private.chmod(0o600)
    config.write_text(f'mok_signing_key="pkcs11:pin-value=hunter2"\nmok_certificate={public}\n')
    monkeypatch.setattr(signing, "DKMS_CONFIGS", (str(config),))
    monkeypatch.setattr(signing, "OWN_KEY", str(private))
    monkeypatch.setitem(system.SECRETS, signing.SECRET, SITE.private().decode())
    collected = signing.collect(secure_boot=False)
    assert collected["certificates"].get(str(public), "") == text(expected)
    assert collected["operators_keys"] == [str(private)]
    assert "hunter2" not in json.dumps(collected)
    private.chmod(0o644)
    assert signing.collect(secure_boot=False)["operators_keys"] == []


@pytest.mark.parametrize(
    ("variables", "says"),
    [
        ({"provision_signing_key": SITE.private().decode()}, "without provision_signing_cert"),
        ({"provision_signing_certificate": SITE.pem}, "without provision_signing_key"),
        (SITE.settings | {"provision_signing_certificate": OWN.pem}, "is not the certificate of"),
    ],
    ids=["key alone", "certificate alone", "no pair"],
)
def test_the_key_and_its_certificate_must_be_a_pair(variables, says):
    with pytest.raises(InvalidSettings) as refusal:
        validate(variables)
    (problem,) = refusal.value.problems.values()
    assert says in problem.cause
    assert validate(SITE.settings).signing_key


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"NVreg_EnableMSI": "off"}, [("error", "module-option-invalid")]),
        ({"NVreg_EnableMsi": 0}, [("warning", "module-option-unknown")]),
        ({"NVreg_EnableMSI": "0x0", "NVreg_RegistryDwords": "A=1;B=2"}, []),
    ],
)
def test_options_are_checked_against_the_built_module(plan, options, expected):
    modinfo = "\nparm:           NVreg_EnableMSI:int\nparm:           NVreg_RegistryDwords:charp"
    record = plan({}, "converged", modinfo, {"provision_module_options": options})
    assert faults(record) == expected


@pytest.mark.parametrize(("version", "chosen"), [("120300", "gcc-12"), ("130200", "cc")])
def test_dkms_is_given_the_kernels_compiler_where_that_is_installed(tmp_path, version, chosen):
    (tmp_path / ".config").write_text(f"CONFIG_CC_IS_GCC=y\nCONFIG_GCC_VERSION={version}\n")
    (tmp_path / "gcc-12").touch(0o755)
    script = (
        'kernel_source_dir=$1; MAKE[0]="echo CC=cc"\n'
        + dkms_override(f"{tmp_path}/gcc-{{major}}")
        + 'eval "${MAKE[0]}"'
    )
    done = subprocess.run(["bash", "-c", script, "-", tmp_path], capture_output=True, text=True)
    assert done.stdout.split()[-1].removeprefix("CC=").rpartition("/")[2] == chosen
