"""The NVIDIA Container Toolkit, and its CDI spec."""

from provisioner.outcome import Finding, error, warning
from provisioner.planning.containers.select import TITLES, engine_version
from provisioner.planning.driver.suppliers import brings_toolkit
from provisioner.planning.model import Draft, Node
from provisioner.planning.packages.driver_parts import origin
from provisioner.planning.packages.manager import manager_of, system_of
from provisioner.planning.packages.repositories import toolkit_repository
from provisioner.planning.units import REFRESH_UNITS, REFRESHED_SPEC
from provisioner.steps import HEADER, File
from provisioner.survey.engines import CdiSpec
from provisioner.survey.facts import Facts
from provisioner.versions import numbers, upstream
from provisioner.wording import listed

LASTING_SPEC = "/etc/cdi/nvidia.yaml"
VARIABLE = "NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS"
NO_GROUPS = "no-additional-gids-for-device-nodes"
SETTINGS = "/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env"
# For the toolkit's unit, and by their prefix for all of ours: each may generate the spec at boot.
DROP_INS = tuple(
    File(
        path=f"/etc/systemd/system/{unit}.service.d/provision-cdi.conf",
        content=f"{HEADER}[Service]\nEnvironment={VARIABLE}={NO_GROUPS}\n",
    )
    for unit in ("nvidia-cdi-refresh", "provision-")
)


def installed_toolkit(node: Node) -> str | None:
    return node.facts.version_of(node.catalog.toolkit.packages[0])


def toolkit_release(node: Node, draft: Draft) -> tuple[int, ...]:
    """The release that the node will have. Empty while that is not known."""
    return numbers(str(draft.settled.get("toolkit_version", "")))


def uses_hook(node: Node) -> bool:
    """Whether the nvidia runtime adds GPUs behind runc's back, and not through CDI."""
    mode = node.facts.engines.runtime_mode
    old = numbers(installed_toolkit(node) or "") < numbers(node.catalog.toolkit.first_without_hook)
    return mode == "legacy" or (mode == "auto" and old)


def toolkit_skew(facts: Facts, packages: tuple[str, ...]) -> str:
    """The installed packages with their versions, if those differ."""
    versions = {name: upstream(have) for name in packages if (have := facts.version_of(name))}
    differ = len(set(versions.values())) > 1
    return listed(f"{name} {version}" for name, version in versions.items()) if differ else ""


def wants_newest_toolkit(node: Node) -> bool:
    settings, installed = node.settings, installed_toolkit(node)
    behind = installed is None or _is_below_floor(node, installed)
    due = settings.toolkit_version == "auto" and (settings.upgrade or behind)
    return due and not _vendors_build(node)


def _vendors_build(node: Node) -> str | None:
    """The version of a sound toolkit that a vendor keeps up, unless the settings want another.

    Such a build may have no base package, and its libraries a version of their own, as 1.18.1+dfsg.
    """
    facts, toolkit, installed = node.facts, node.catalog.toolkit, installed_toolkit(node)
    first, base, *libraries = toolkit.packages
    versions = {facts.version_of(name) for name in (first, *libraries, *{base} & {*facts.packages})}
    if installed is None or None in versions or toolkit_skew(facts, toolkit.packages):
        return None
    # NVIDIA's own packages require one another at the very same version.
    ours = manager_of(node).is_held("toolkit")
    vendors = len(versions) > 1 or (origin(facts, first) == "distro" and not ours)
    vendors = vendors or brings_toolkit(node)
    wanted = node.settings.toolkit_version in ("auto", installed, upstream(installed))
    safe = numbers(installed) >= numbers(toolkit.first_safe)
    return installed if vendors and wanted and safe else None


def _adopt(node: Node, version: str, draft: Draft) -> None:
    """Its vendor's updates keep it up, so it gets no pin."""
    draft.settled["toolkit_version"] = upstream(version)
    unpin_toolkit(node, draft)
    if _is_below_floor(node, version):
        code, message = _fault(node, version)
        fix = (
            "Update it from its vendor, or set provision_toolkit_version to "
            f"{node.catalog.toolkit.floor} or later, for NVIDIA's build."
        )
        draft.findings.append(warning(code, f"{message} Its vendor keeps it up, so it stays.", fix))


def _is_below_floor(node: Node, version: str) -> bool:
    return numbers(upstream(version)) < numbers(node.catalog.toolkit.floor)


def offered_toolkits(node: Node) -> set[str]:
    """The final releases of which every package is available."""
    packages = node.catalog.toolkit.packages
    whole = set.intersection(*(set(node.offered(name) or ()) for name in packages))
    return {version for version in whole if "~" not in version}


def plan_toolkit(node: Node, draft: Draft) -> tuple[str, ...]:
    """Returns the units to enable."""
    if adopted := _vendors_build(node):
        _adopt(node, adopted, draft)
        return ()
    toolkit, facts = node.catalog.toolkit, node.facts
    installed, asked = installed_toolkit(node), node.settings.toolkit_version
    offered = offered_toolkits(node)
    have = [installed] if installed else []
    if wants_newest_toolkit(node):
        best = [node.constraints.toolkit] if node.constraints.toolkit else offered
        version = manager_of(node).newest([*best, *have]) if node.dry_run else None
    elif asked == "auto":
        version = installed
    else:
        fitting = (each for each in (*have, *offered) if asked in (each, upstream(each)))
        version = next(fitting, None)

    whole = version is not None and all(facts.version_of(n) == version for n in toolkit.packages)
    if not whole or wants_newest_toolkit(node):
        draft.needs.query += toolkit.packages
        draft.needs.repositories.append(toolkit_repository(node, system_of(node)))
    if version:
        draft.settled["toolkit_version"] = upstream(version)
        _check_age(node, version, draft)
    name = f"the NVIDIA Container Toolkit {upstream(version or asked)}".strip()
    pattern = version or ("*" if asked == "auto" else f"{asked}*")
    # A pin would keep the site's own updates from mending an old release.
    pins = not (brings_toolkit(node) or (version and _is_below_floor(node, version)))
    if not pins:
        unpin_toolkit(node, draft)
    elif manager_of(node).hold(draft, "toolkit", toolkit.packages, pattern) and whole:
        draft.change("toolkit-pin", f"Pin {name}")
    if whole:
        return ()

    if skew := toolkit_skew(facts, toolkit.packages):
        message = f"The toolkit's packages differ, so containers can get no GPU: {skew}."
        draft.repair("toolkit-version-skew", message, "brings all four to one version")
    if node.dry_run and version not in offered:
        draft.findings.append(_unavailable(node, version or asked, offered))
    draft.needs.install |= dict.fromkeys(toolkit.packages, version)
    draft.change("toolkit-install", f"Install and pin {name}" if pins else f"Install {name}")
    refreshes = numbers(version or "") >= numbers(toolkit.first_refreshing)
    return REFRESH_UNITS if refreshes and not facts.unit(REFRESH_UNITS[0]).masked else ()


def unpin_toolkit(node: Node, draft: Draft) -> None:
    if manager_of(node).release(draft, "toolkit"):
        draft.change("toolkit-unpin", "Unpin the NVIDIA Container Toolkit")


def plan_cdi(
    node: Node, driver: str | None, will_refresh: bool, draft: Draft, renew: bool
) -> tuple[str, ...]:
    """Returns the spec files to generate. With `renew`, that is all of them."""
    facts = node.facts
    present = facts.driver.loaded.version if facts.driver.loaded else driver
    for spec in facts.cdi_specs:
        if reason := staleness(facts, spec, present):
            draft.repair("cdi-spec-stale", f"{spec.path} {reason}.", "generates the spec again")
    # /var/run is emptied at boot, so a spec there lasts only if a unit makes it again.
    refreshed = will_refresh or facts.unit(REFRESH_UNITS[0]).enabled
    if facts.windows:  # where the unit of an older toolkit does nothing
        recent = toolkit_release(node, draft) >= numbers(node.catalog.toolkit.floor)
        refreshed = refreshed and recent and facts.windows.systemd
    home = REFRESHED_SPEC if refreshed else LASTING_SPEC
    paths = [spec.path for spec in facts.cdi_specs if renew or not _is_current(facts, spec, driver)]
    # An engine refuses two specs for one device in one folder.
    folder = home.rpartition("/")[0]
    if not any(spec.path.startswith(folder) for spec in facts.cdi_specs):
        paths.append(home)
    if paths:
        draft.change("cdi-spec", f"Generate the CDI spec {listed(paths)}")
    return tuple(paths)


def _is_current(facts: Facts, spec: CdiSpec, driver: str | None) -> bool:
    """Windows's libraries have no version in their names, but a folder of their own."""
    return (facts.wsl or spec.driver_versions == (driver,)) and not staleness(facts, spec, driver)


def staleness(facts: Facts, spec: CdiSpec, driver: str | None) -> str:
    """Why the spec is out of date, to follow its path in a message. Empty if it is current."""
    gpus, missing = facts.smi_gpus, facts.engines.cdi_missing.get(spec.path)
    if driver and spec.driver_versions not in ((driver,), ()):
        return f"names driver {listed(spec.driver_versions)}, not {driver}"
    if missing:
        return f"names {listed(missing, most=3)}, which the node no longer has"
    # A spec may name GPUs by index alone, and a GPU in MIG mode by its instances.
    # And a GPU that nvidia-smi has lost is no fault of the spec's.
    if not gpus or len(gpus) < len(facts.gpus) or not (spec.uuids or spec.mig_devices):
        return ""
    if spec.mig_devices != sum(gpu.mig_devices for gpu in gpus):
        return "names other MIG devices than the node has"
    whole = {gpu.uuid for gpu in gpus if not gpu.mig}
    if spec.uuids and not whole <= set(spec.uuids) <= {gpu.uuid for gpu in gpus}:
        return "names other GPUs than the node has"
    return ""


def _check_age(node: Node, version: str, draft: Draft) -> None:
    """`version` is the one that the node will have."""
    floor, installed = node.catalog.toolkit.floor, installed_toolkit(node)
    if not _is_below_floor(node, version):
        if installed and _is_below_floor(node, installed):
            draft.repair(*_fault(node, installed), f"moves the toolkit to {upstream(version)}")
        return
    fix = f"Set provision_toolkit_version to auto, or to {floor} or later."
    if node.settings.toolkit_version == "auto":
        where = "Make a new bundle" if node.bundle else "Update provision_toolkit_repo_url's mirror"
        fix = f"{where}: {node.repositories.lower()} lack {floor} and later."
    code, message = _fault(node, version)
    if code == "toolkit-vulnerable" and version != installed:
        draft.findings.append(error(code, f"{message} provision does not install it.", fix))
    else:
        draft.findings.append(warning(code, f"{message} provision does not pin it.", fix))


def _fault(node: Node, version: str) -> tuple[str, str]:
    """The code and the message for a release below the floor."""
    name = f"Toolkit {upstream(version)}"
    if numbers(upstream(version)) < numbers(node.catalog.toolkit.first_safe):
        return "toolkit-vulnerable", f"{name} lets a container escape to the host (CVE-2025-23266)."
    return "toolkit-outdated", f"{name} has known faults in keeping its CDI spec current."


def _unavailable(node: Node, wanted: str, offered: set[str]) -> Finding:
    versions = sorted(map(upstream, offered), key=numbers, reverse=True)
    what = "The toolkit" if wanted == "auto" else f"Toolkit {wanted}"
    return error(
        "toolkit-unavailable",
        f"{what} is not offered. {node.repositories} have {listed(versions) or 'none'}.",
        "Set provision_toolkit_version to one of those, or check provision_toolkit_repo_url.",
    )


def refuses_groups(node: Node, engine: str) -> bool:
    """Whether the engine reads CDI, but not format 0.7. Docker gets CDI only once it does."""
    toolkit = node.catalog.toolkit
    if engine not in toolkit.reads_groups:
        return False
    first, version = numbers(toolkit.reads_cdi[engine]), engine_version(node, engine)
    return first <= version < numbers(toolkit.reads_groups[engine])


def newer_specs(facts: Facts) -> list[str]:
    return [spec.path for spec in facts.cdi_specs if numbers(spec.version) >= (0, 7)]


def plan_cdi_format(node: Node, engine: str, draft: Draft) -> tuple[tuple[File, ...], bool]:
    """The files to write, and whether every spec must be generated again."""
    if not refuses_groups(node, engine):
        return (), False
    facts, title = node.facts, TITLES[engine]
    unread = newer_specs(facts)
    flags = facts.engines.cdi_flags
    names_groups = toolkit_release(node, draft) >= numbers(node.catalog.toolkit.first_naming_groups)
    if unread and flags is not None and NO_GROUPS not in flags:
        draft.findings.append(
            error(
                "cdi-spec-too-new",
                f"This {title} cannot read {listed(unread)}, and the flags in {SETTINGS} would "
                "bring that format back at every boot.",
                f"Add {NO_GROUPS} to {VARIABLE} there, after a comma.",
            )
        )
    elif unread:
        message = f"This {title} cannot read format 0.7 of {listed(unread)}, and so finds no GPU."
        draft.repair("cdi-spec-too-new", message, "generates the older format, now and at boot")
    files = node.lacking(*DROP_INS) if names_groups and NO_GROUPS not in (flags or ()) else ()
    if files:
        draft.change("cdi-boot", f"Keep the CDI spec in a format that this {title} reads")
    return files, bool(files or unread)


def cdi_environment(node: Node, engine: str) -> dict[str, str]:
    """The site's own flags hold for the specs that a run generates, too."""
    flags = list(node.facts.engines.cdi_flags or ())
    if refuses_groups(node, engine):
        flags.append(NO_GROUPS)
    return {VARIABLE: ",".join(dict.fromkeys(flags))} if flags else {}
