"""The driver from NVIDIA's .run installer."""

from provisioner.catalog import Flavour
from provisioner.outcome import Finding, error
from provisioner.planning.bundle_index import BundleIndex
from provisioner.planning.driver import select
from provisioner.planning.driver.packages import (
    UNINSTALL,
    Target,
    drop_driver_repository,
    note_mixture,
)
from provisioner.planning.driver.secure_boot import installer_options
from provisioner.planning.model import DRIVER_INSTALL, Draft, Node
from provisioner.planning.packages.driver_parts import FABRIC, core_parts, driver_parts
from provisioner.planning.packages.manager import manager_of, system_of
from provisioner.planning.packages.site import unreachable
from provisioner.planning.packages.transaction import executable_place, runfile_room
from provisioner.planning.system.kernel import kernels_compiler
from provisioner.steps import Argv, Download
from provisioner.survey.journal import cut_transaction
from provisioner.versions import branch_of, is_exact, satisfies

FOLDER = "/var/cache/provision"
# An older installer loads the module that it has built, and fails while another holds the GPUs.
FIRST_TO_SKIP_LOADING = 550
FIRST_WITH_MODULE_TYPE = 555


def plan_runfile(node: Node, kernels: tuple[str, ...], draft: Draft) -> Target:
    """Raises NoDriverFits."""
    facts, driver, asked = node.facts, node.facts.driver, node.settings.driver_version
    present = driver.libraries if select.has_runfile(facts) else None
    version = present if present and (asked == "auto" or satisfies(present, asked)) else asked
    if not is_exact(version):
        raise select.NoDriverFits(_incomplete("provision_driver_version to an exact version"))
    module = driver.built.get(facts.kernels.running) or driver.loaded
    flavour = select.choose_flavour(node, version, module.flavour if module else None)
    draft.findings.extend(select.check_branch(node, branch_of(version)))
    draft.settled["driver_version"] = version

    cut = cut_transaction(facts.journal)
    whole = (
        present == version
        and not (cut and cut.runfile)
        and not core_parts(facts)
        and "nvidia-smi" in facts.programs
        and (module is None or module.flavour == flavour)
        and (driver.dkms_source(version) is not None or driver.is_built(version, kernels))
    )
    if not whole:
        _install(node, version, flavour, kernels, draft)
    return Target(version, flavour, not whole, "runfile", branch=branch_of(version))


def _incomplete(missing: str) -> Finding:
    return error(
        "runfile-unspecified",
        "A .run file is installed only at an exact version, and after its checksum is compared.",
        f"Set {missing}.",
    )


def _install(
    node: Node, version: str, flavour: Flavour, kernels: tuple[str, ...], draft: Draft
) -> None:
    facts, needs, settings = node.facts, draft.needs, node.settings
    if not settings.driver_runfile_sha256:
        missing = f"provision_driver_runfile_sha256 to what `sha256sum` says of {version}'s file"
        raise select.NoDriverFits(_incomplete(missing), wanted=version)
    if node.bundle:
        path = _from_bundle(node, node.bundle, version, draft)
    else:
        path = _download(node, version, draft)
    needs.builds = True

    helpers = filter(facts.packages.__contains__, system_of(node).family.distro.helpers)
    needs.remove += [
        name for name in (*driver_parts(facts), *helpers) if not FABRIC.fullmatch(name)
    ]
    manager_of(node).release(draft, "driver")
    if facts.driver.package:
        drop_driver_repository(node, draft)
    note_mixture(node, draft)

    commands = [installer(node, path, version, flavour, kernels), ("rm", "-rf", FOLDER)]
    if branch_of(version) < FIRST_TO_SKIP_LOADING and (
        facts.driver.loaded or facts.kernels.rivals_loaded or draft.reboot_reasons
    ):
        needs.after += [UNINSTALL] if select.has_runfile(facts) else []
        needs.after_reboot += commands
        draft.reboot_reasons.append("free the GPUs for the installer")
    else:
        needs.after += commands
    new = f"{version} ({flavour} modules) from its .run file"
    old = facts.driver.libraries
    draft.change(
        DRIVER_INSTALL, f"Replace driver {old} with {new}" if old else f"Install driver {new}"
    )


def _download(node: Node, version: str, draft: Draft) -> str:
    """Returns where the file will be."""
    url = node.settings.driver_runfile_url.format(version=version, arch=node.facts.os.machine)
    path = f"{FOLDER}/NVIDIA-{version}.run"
    draft.needs.runfile = Download(
        url=url, path=path, checksums=node.settings.driver_runfile_sha256
    )
    failure = node.dry_run.answer.probe_failures.get(url) if node.dry_run else None
    if failure:
        message = f"The node cannot get {url}: {failure}."
        otherwise = "check provision_driver_version and provision_driver_runfile_url"
        draft.findings.append(unreachable(node, url, message, otherwise))
    return path


def _from_bundle(node: Node, bundle_index: BundleIndex, version: str, draft: Draft) -> str:
    """Returns where the file will be. Raises NoDriverFits."""
    machine = node.facts.os.machine
    found = [each.sha256 for each in bundle_index.runfiles(machine) if each.version == version]
    named = [each for each in found if each in node.settings.driver_runfile_sha256]
    if not found:
        message = f"The .run file of driver {version} for {machine} is not in {bundle_index.title}."
        raise select.NoDriverFits(bundle_index.lacks(message), wanted=version)
    if not named:
        finding = error(
            "runfile-checksum-mismatch",
            f"The .run file of driver {version} in {bundle_index.title} has the SHA-256 "
            f"{found[0]}, which is not the expected one.",
            "Check that provision_driver_runfile_sha256 is of this version and architecture.",
        )
        raise select.NoDriverFits(finding, wanted=version)
    artifact = bundle_index.artifact(named[0], f"NVIDIA-{version}.run")
    draft.needs.artifacts.append(artifact)
    draft.needs.room.update(runfile_room(node, artifact.size))
    return artifact.path


def installer(
    node: Node, path: str, version: str, flavour: Flavour, kernels: tuple[str, ...]
) -> Argv:
    branch = branch_of(version)
    options = ["--silent", "--dkms", "--no-opengl-files", "--no-nouveau-check", "--no-x-check"]
    options += [f"--kernel-name={release}" for release in kernels[-1:]]
    options += installer_options(node)
    if branch >= FIRST_WITH_MODULE_TYPE:
        options.append(f"--kernel-module-type={flavour}")
    elif flavour == "open":
        options.append("--kernel-module-build-directory=kernel-open")
    if branch >= FIRST_TO_SKIP_LOADING:
        options += [
            "--skip-module-load",
            "--allow-installation-with-running-driver",
            "--no-rebuild-initramfs",
        ]
    # It unpacks itself there, and runs what it has unpacked.
    environment = [f"TMPDIR={executable_place(node) or FOLDER}"]
    compilers = (kernels_compiler(node, release) for release in kernels[-1:])
    environment += [f"CC={compiler}" for compiler in compilers if compiler]
    return ("env", *environment, "sh", path, *options)
