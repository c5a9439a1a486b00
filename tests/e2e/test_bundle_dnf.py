"""The dnf resolver on the lab's repositories, asked by the real planner. No node boots."""

import json
import sys
import tempfile
from pathlib import Path

import pytest

from provisioner.builder.context import ExtraPackages
from provisioner.catalog import load_catalog
from provisioner.planning.model import DryRun, Node
from provisioner.planning.plan import plan_node
from provisioner.settings.validate import validate
from provisioner.survey.facts import parse_survey
from provisioner.survey.openpgp import parse_keyring
from provisioner.survey.origins import Source
from provisioner.survey.raw import Survey
from tests import fleet, small_rpms
from tests.command import ROOT
from tests.lab.el.distribution import SERVER
from tests.lab.el.releases import MACHINE, RELEASES
from tests.small_rpms import context, dnf_would_install, lay_out, names, question, resolver
from tests.unit import nodes

# May read the checkout and its Python wherever they are, and nothing more.
NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
READER = ("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")


def build(system, folder, url, fingerprint, settings):
    """Leaves a repository in the folder, and says what is in it. Rocky's key is not at hand."""
    rocky, folder = RELEASES[system], Path(folder)
    sources = [
        Source(
            id=name.lower(),
            url=f"{url}/rocky/{rocky.major}/{name}/{MACHINE}/os/",
            keys=(fingerprint,),
            enabled=name not in ("CRB", "PowerTools"),
        )
        for name in ("BaseOS", "AppStream", "extras", "PowerTools" if rocky.major == 8 else "CRB")
    ]
    shop = context(folder, f"{SERVER}={url}")
    dnf = resolver(shop, sources, version=rocky.version, machine=MACHINE)
    facts, offers = bare_node(rocky, sources), None
    for _ in range(4):
        plan = plan_node(Node(validate(settings), facts, load_catalog(), offers))
        if plan.request is None:
            break
        offers = DryRun(request=plan.request, answer=dnf.dry_run(plan.request))
    assert not (plan.request or plan.blocked or shop.reporter.warnings), plan.findings
    driver = settings["provision_driver_repo_url"].format(
        dist=f"rhel{rocky.major}", arch=dnf.target.system.architecture.nvidia
    )
    packages = dnf.closure(
        offers.request, ExtraPackages(tied=["kernel", "sudo"]), {driver: "driver"}
    )
    lay_out(packages, folder / "repository")
    install = offers.request.commands["install"]
    return {
        "packages": {each.name: [each.version, each.origin] for each in packages},
        "specs": [word for word in install[install.index("install") + 2 :] if word[0] != "@"],
    }


def bare_node(rocky, sources):
    kernel, known = rocky.kernels[0], "5.14.0-503.1.1.el9_5.x86_64"
    paths = nodes.described("rocky")["paths"]
    changes = {
        "os": {"VERSION_ID": rocky.version},
        "machine": MACHINE,
        "files": {"/proc/sys/kernel/osrelease": f"{kernel}.{MACHINE}"},
        "paths": dict.fromkeys(paths) | {p.replace(known, f"{kernel}.{MACHINE}"): 1 for p in paths},
        "packages": dict.fromkeys(("kernel:x86_64", "kernel-core:x86_64"))
        | dict.fromkeys((f"kernel:{MACHINE}", f"kernel-core:{MACHINE}"), kernel),
        "site": {
            "dnf_files": {
                "/etc/yum.repos.d/rocky.repo": "".join(
                    f"[{each.id}]\nbaseurl={each.url}\nenabled={each.enabled}\n" for each in sources
                )
            }
        },
    }
    return parse_survey(Survey.model_validate(nodes.survey("rocky", changes)))


def arguments(lab, system, folder):
    (key,) = (lab.layers(system)[0] / "etc/pki/rpm-gpg").glob("RPM-GPG-KEY-[Rr]ocky*")
    settings = lab.settings() | {
        "provision_driver_version": fleet.DRIVER,
        "provision_platforms": [],
    }
    fingerprint = parse_keyring(key.read_text()).fingerprints[0]
    return [system, str(folder), lab.services.repo_url, fingerprint, settings]


def check(built, system, folder):
    rocky, packages = RELEASES[system], built["packages"]
    assert packages["kmod-nvidia-open-dkms"] == [f"3:{fleet.DRIVER}-1.{rocky.dist}", "driver"]
    assert packages["libnvidia-cfg"] == packages["kmod-nvidia-open-dkms"]
    assert packages["kernel-devel"] == [rocky.kernels[0], "system"]
    assert {"dkms", "opencl-filesystem", "nvidia-container-toolkit", "gcc"} <= set(packages)
    assert not {"epel-release", "kernel", "kernel-modules", "sudo"} & set(packages)
    installs = dnf_would_install(folder / "root", folder / "repository", *built["specs"])
    assert installs == {name: version for name, (version, _) in packages.items()}


@pytest.fixture
def open_folder():
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        yield Path(name)


def test_a_user_who_is_not_root_gets_all_that_a_plan_installs(lab, open_folder):
    code = f"from {__name__} import *; print(json.dumps(build(*json.load(sys.stdin))))"
    given = json.dumps(arguments(lab, "rocky9", open_folder))
    said = small_rpms.run(*NOBODY, *READER, sys.executable, "-Bc", code, input=given, cwd=ROOT)
    check(json.loads(said), "rocky9", open_folder)


@pytest.mark.slow
@pytest.mark.parametrize("system", RELEASES)
def test_root_gets_the_same_on_each_release(lab, tmp_path, system):
    check(build(*arguments(lab, system, tmp_path)), system, tmp_path)


def test_a_node_with_older_packages_needs_what_is_tied(tmp_path):
    old, new, root = tmp_path / "old", tmp_path / "new", tmp_path / "root"
    small_rpms.distribution(old, "1")
    small_rpms.distribution(new, "2")
    installed = [each for each in old.iterdir() if not each.name.startswith("libc-devel")]
    database = small_rpms.run("rpm", "--eval", "%_dbpath").strip()
    small_rpms.run("rpm", f"--dbpath={root}{database}", "--install", "--justdb", *installed)
    with small_rpms.signers("distribution") as (signer,):
        source = Source(url=small_rpms.publish(new, signer), keys=(signer.fingerprint,))
    dnf = resolver(context(tmp_path), [source], [signer.key])

    without = dnf.closure(question("compiler"), ExtraPackages(), {})
    assert not dnf_would_install(root, lay_out(without, tmp_path / "without"), "compiler")
    tied = [each.name.removesuffix("-1-1.noarch.rpm") for each in installed]
    packages = dnf.closure(question("compiler"), ExtraPackages(tied=tied), {})
    installs = dnf_would_install(root, lay_out(packages, tmp_path / "with"), "compiler")
    assert set(installs) == names(packages) - {"spy-data"}  # the node's own will do
