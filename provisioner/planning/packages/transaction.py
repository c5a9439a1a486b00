"""The package transaction: the request for its dry run, and the step that carries it out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from provisioner.node.packages import lists
from provisioner.node.packages.dnf import EPEL_KEY
from provisioner.outcome import Change, Finding, error, has_error, warning
from provisioner.planning.model import (
    Draft,
    DryRun,
    DryRunRequest,
    Node,
    PackageRequest,
    Repository,
)
from provisioner.planning.packages import from_bundle, repositories
from provisioner.planning.packages.driver_parts import finishes_dpkg
from provisioner.planning.packages.dry_run import check_simulations, check_sources, strays
from provisioner.planning.packages.manager import manager_of
from provisioner.planning.packages.python import python_command
from provisioner.planning.packages.site import route
from provisioner.steps import HEADER, Argv, Fetch, File, PackagesStep, Preflight
from provisioner.survey.dry_run import Simulation
from provisioner.survey.journal import cut_transaction
from provisioner.versions import upstream
from provisioner.wording import listed

MIB = 1024 * 1024
PACKAGE_LISTS = 300 * MIB
MODULE_BUILD = 1024 * MIB
# A runfile is about 400 MB, and unpacks to four times that, before it installs most of it.
RUNFILE, RUNFILE_UNPACKS = 400 * MIB, 4


def check_room(node: Node, needs: PackageRequest, has_dry_run: bool) -> Iterator[Finding]:
    site = node.facts.site
    wanted = _room_needed(node, needs, has_dry_run)
    planned = {place for place, size in wanted.items() if size}
    if not wanted["/boot"]:
        wanted["/boot"] = site.initramfs_bytes  # what any later upgrade needs
    for device in dict.fromkeys(disk.device for disk in site.disks.values()):
        places = [p for p, disk in site.disks.items() if disk.device == device and wanted[p]]
        free = site.disks[places[0]].free if places else None
        size = sum(wanted[place] for place in places)
        if free is not None and free < size:
            yield lack_of_room(places, free, size, blocks=not planned.isdisjoint(places))


def lack_of_room(places: list[str], free: int, size: int, blocks: bool = True) -> Finding:
    return (error if blocks else warning)(
        "disk-full",
        f"The disk of {listed(places)} has {free // MIB} MiB free, and about "
        f"{_rounded_up(size)} MiB are needed.",
        f"Free {_rounded_up(size - free)} MiB there"
        + (", such as by removing old kernels." if "/boot" in places else "."),
    )


def _rounded_up(size: int) -> int:
    return -(-size // MIB)


def _room_needed(node: Node, needs: PackageRequest, has_dry_run: bool) -> Counter[str]:
    site, answer = node.facts.site, node.dry_run.answer if node.dry_run else None
    wanted: Counter[str] = Counter()
    # A new initramfs is written beside the old one.
    wanted["/boot"] = site.initramfs_bytes if needs.new_initramfs else 0
    wanted["/boot"] += site.initramfs_bytes + site.kernel_bytes if needs.new_kernel else 0
    wanted["/var/tmp"] = PACKAGE_LISTS if has_dry_run and not node.bundle else 0
    wanted["/var/lib"] = MODULE_BUILD if needs.builds else 0
    for simulation in answer.simulations.values() if answer else ():
        wanted["/var/cache"] += 0 if node.bundle else simulation.download_bytes
        wanted["/usr"] += simulation.unpacked_bytes
    if needs.runfile:
        size = (answer.sizes.get(needs.runfile.url) if answer else None) or RUNFILE
        wanted["/var/cache"] += size
        wanted.update(runfile_room(node, size))
    wanted["/var/cache"] += sum(each.size for each in needs.artifacts)
    wanted.update(needs.room)
    return wanted


def runfile_room(node: Node, size: int) -> dict[str, int]:
    return dict.fromkeys((executable_place(node) or "/var/tmp", "/usr"), size * RUNFILE_UNPACKS)


def executable_place(node: Node) -> str | None:
    """A folder for temporary files from which programs can be run."""
    disks = node.facts.site.disks
    places = ("/var/tmp", "/tmp", "/var/cache", "/var/lib")
    return next((p for p in places if p not in disks or not disks[p].noexec), None)


@dataclass(frozen=True)
class _Sources:
    """What the transaction adds to the node's repositories."""

    titles: dict[File, str]
    keys: dict[str, Repository]
    """By keyring path."""
    renewed: list[str]


def plan_transaction(node: Node, draft: Draft) -> tuple[PackagesStep | None, DryRunRequest | None]:
    """The step, or else the request for the dry run that must come first."""
    needs, dry_run = draft.needs, node.dry_run
    manager = manager_of(node)
    commands = manager.commands(needs)
    sources = _sources(node, draft)
    wanted = {*sources.keys, *(file.path for file in sources.titles)}
    needs.discard = [path for path in needs.discard if path not in wanted]
    has_work = bool(commands or sources.renewed or needs.runfile or needs.artifacts)
    needs_dry_run = has_work or bool(needs.query)
    new = node.lacking(*sources.titles)
    repositories.plan_scope(node, [file.path for file in new] if has_work else [], draft)
    repositories.plan_signed_by(node, needs_dry_run and not node.bundle, draft)
    _plan_dpkg(node, bool(commands), draft)
    draft.findings.extend(from_bundle.check_system(node) if needs_dry_run else ())
    needs.artifacts += from_bundle.artifacts(node, commands)
    draft.findings.extend(check_room(node, needs, needs_dry_run))
    if not needs_dry_run:
        return _step(node, draft), None

    settings = (file for file in needs.files if file.path.startswith(manager.settings_folders))
    planned = (*sources.titles, *needs.pins, *settings)
    deleted = (path for path in needs.discard if path.startswith(manager.repository_folder))
    request = DryRunRequest(
        keys={path: each.key_url for path, each in sources.keys.items()},
        files=dict.fromkeys(deleted, "") | {file.path: file.content for file in planned},
        query=tuple(dict.fromkeys(needs.query)),
        commands=commands | python_command(node),
        edits=(*needs.edits, *(manager.late_edits(dry_run) if dry_run else ())),
        probes=(needs.runfile.url,) if needs.runfile else (),
        route=route(node),
        index=from_bundle.index(node),
    )
    if dry_run is None:
        return None, request
    if not check_sources(node, dry_run, sources.keys, draft):
        return None, None
    if not has_work:
        return _step(node, draft), None
    if not _covers(dry_run, request, draft):
        return None, request
    draft.findings.extend(check_simulations(node, dry_run, draft))
    draft.findings.extend(from_bundle.check_artifacts(node, needs.artifacts))
    if has_error(draft.findings):
        return None, None

    titles = [sources.titles[file] for file in new] + (["EPEL"] if "prepare" in commands else [])
    if titles:
        summary = f"Add {listed(titles)}, only for the packages that provision needs"
        draft.changes.insert(0, Change(id="repositories", summary=summary))
    keyrings = [
        repositories.key_file(node, path, dry_run.answer.keys[path]) for path in request.keys
    ]
    ordered = (*manager.import_keys(sources.renewed), *_in_order(node, commands, dry_run, draft))
    refreshes = manager.refresh and (commands or not node.bundle)
    refresh = from_bundle.confined(node, manager.refresh) if refreshes else ()
    step = _step(node, draft, (*keyrings, *new), ordered, refresh)
    return step and step.model_copy(update={"fetch": _fetch(node, request, dry_run)}), None


def _fetch(node: Node, request: DryRunRequest, dry_run: DryRun) -> Fetch | None:
    """What the node downloads before it is drained. None with a bundle, whose files are sent."""
    commands = {
        name: _guarded(node, argv, dry_run.simulation(name))
        for name, argv in request.commands.items()
        if name != "remove"
    }
    if node.bundle or not commands or manager_of(node).is_stuck:
        return None
    paths = (*request.keys, EPEL_KEY)
    return Fetch(
        keys=request.keys,
        keyrings={path: key.text for path, key in dry_run.answer.keys.items() if path in paths},
        files=request.files,
        commands=commands,
        edits=request.edits,
        route=request.route,
    )


def _sources(node: Node, draft: Draft) -> _Sources:
    needs, manager = draft.needs, manager_of(node)
    if node.bundle:
        return _Sources({}, {}, [])
    added = [each for each in needs.repositories if not repositories.has_own_entry(node, each)]
    titles = {manager.entry_file(each): each.title for each in added}
    components = manager.components_file(needs.components)
    if components:
        names = "/".join(sorted(set(needs.components)))
        titles[components] = f"the distribution's {names} section"
    renewed = repositories.plan_key_renewal(node, draft)
    fetched = {manager.keyring_path(each): each for each in added}
    return _Sources(titles, fetched | renewed, list(renewed))


def _plan_dpkg(node: Node, needed: bool, draft: Draft) -> None:
    """Deal with an interrupted transaction or a held lock. `needed`: this plan has commands."""
    site, cut = node.facts.site, cut_transaction(node.facts.journal)
    begun = [*site.half_installed, *(cut.doubtful if cut else ())]
    half_done = f", with {listed(begun, most=4)} half done" if begun else ""
    if finishes_dpkg(node):
        summary = "Finish the package transaction that was cut short"
        draft.changes.insert(0, Change(id="packages-finish", summary=summary))
        message = f"{manager_of(node).database} was interrupted{half_done}."
        draft.repair("package-manager-busy", message, "finishes that")
    elif needed and node.facts.dpkg == "interrupted":
        draft.findings.append(
            error(
                "package-manager-busy",
                f"dpkg was interrupted in a transaction that is not provision's{half_done}.",
                "Run `dpkg --configure -a` on the node.",
            )
        )
    if needed and site.lock_holder:
        draft.repair(
            "package-manager-busy",
            f"The package manager's lock is held by {site.lock_holder}.",
            f"waits up to {node.settings.package_lock_timeout} s for the lock",
        )


def _guarded(node: Node, argv: Argv, simulation: Simulation) -> Argv:
    """A command that removed nothing in the dry run must fail sooner than remove anything."""
    return argv if simulation.removes else manager_of(node).without_removals(argv)


def _in_order(node: Node, commands: dict[str, Argv], dry_run: DryRun, draft: Draft) -> list[Argv]:
    manager, ordered = manager_of(node), []
    for name, argv in commands.items():
        argv = argv if name == "discard" else from_bundle.confined(node, argv)
        guarded = _guarded(node, argv, dry_run.simulation(name))
        guarded, following = manager.after_dry_run(name, guarded, dry_run)
        uninstall = draft.needs.uninstall if name == "install" else []
        # As a command of its own, a download is watched for a stall.
        if uninstall or (manager.is_stuck and not node.bundle):
            ordered += [(*guarded, manager.download_only), *uninstall]
        ordered += [guarded, *following]
    return ordered + ([] if "install" in commands else draft.needs.uninstall) + draft.needs.after


def _step(
    node: Node,
    draft: Draft,
    sources: tuple[File, ...] = (),
    commands: tuple[Argv, ...] = (),
    refresh: Argv = (),
) -> PackagesStep | None:
    needs, own = draft.needs, node.facts.own_files
    pins = node.lacking(*needs.pins)
    preflight = None
    if node.system and (needs.runfile or needs.edits or (commands and node.facts.site.lock_holder)):
        preflight = Preflight(
            lock_timeout=node.settings.package_lock_timeout,
            runfile=needs.runfile,
            edits=tuple(needs.edits),
            route=route(node),
        )
    files = (*needs.files, *sources, *pins)
    if not (files or commands or preflight or needs.discard or needs.trust or finishes_dpkg(node)):
        return None
    step = PackagesStep(
        files=files,
        commands=commands,
        earlier_pins=tuple(
            File(path=pin.path, content=own[pin.path].content if pin.path in own else HEADER)
            for pin in pins
            if commands
        ),
        preflight=preflight,
        remove=tuple(needs.discard),
        trust=needs.trust,
        refresh=refresh,
        lock_timeout=node.settings.package_lock_timeout,
        artifacts=tuple(needs.artifacts),
    )
    return manager_of(node).finishing(step) if finishes_dpkg(node) else step


def _covers(dry_run: DryRun, request: DryRunRequest, draft: Draft) -> bool:
    """Whether the dry run is valid for this request.

    A dry run of the newest versions also covers a request for the exact ones that it resolved to.
    """
    if dry_run.request == request:
        return True
    simulation, needs = dry_run.simulation("install"), draft.needs
    asked = dry_run.request.commands.get("install", ())

    def is_met(name: str, version: str | None) -> bool:
        given = simulation.installs.get(name)
        if version is None:
            return given is not None or name in asked
        return given is not None and version in (given, upstream(given))

    return (
        not (simulation.failure or strays(simulation, draft))
        and set(request.keys) <= set(dry_run.request.keys)
        and request.edits == dry_run.request.edits
        and set(request.query) <= set(dry_run.request.query)
        and request.commands.keys() == dry_run.request.commands.keys()
        and set(needs.remove) <= set(simulation.removes)
        and ("--reinstall" in request.commands.get("install", ())) == ("--reinstall" in asked)
        and all(is_met(name, version) for name, version in needs.install.items())
    )


def first(node: Node, step: PackagesStep) -> Preflight | None:
    """What is done before the drain, and changes nothing: the package lock, and the runfile."""
    if step.preflight is None:
        return None
    runfile = step.preflight.runfile
    if runfile and node.dry_run:
        runfile = runfile.model_copy(update={"size": node.dry_run.answer.sizes.get(runfile.url)})
    return step.preflight.model_copy(update={"edits": (), "python": (), "runfile": runfile})


def packages(step: PackagesStep) -> Fetch | None:
    """The packages to download before the drain. None with a bundle, whose artifacts are sent."""
    preflight = step.preflight
    if step.artifacts or not (preflight and preflight.python):
        return step.fetch
    fetch = step.fetch or Fetch(edits=preflight.edits, route=preflight.route)
    return fetch.model_copy(update={"commands": {"python": preflight.python, **fetch.commands}})


def fetched(node: Node, step: PackagesStep, kept: str | None) -> PackagesStep:
    """The step once its downloads are done. `kept` is the node's folder of package lists."""
    preflight, commands, refresh = step.preflight, step.commands, step.refresh
    if preflight:
        commands = (preflight.python, *commands) if preflight.python else commands
        rest = preflight.model_copy(update={"runfile": None, "python": ()})
        preflight = rest if preflight.edits else None
    kept = kept if packages(step) else None
    if kept:
        commands = tuple(manager_of(node).offline(argv, kept) for argv in commands)
        # apt would drop its index for being older than the entries that are new to it.
        refresh = refresh and ("touch", "--no-create", lists.index_of(kept))
    left = {"preflight": preflight, "commands": commands, "refresh": refresh}
    return step.model_copy(update=left | {"fetch": None, "lists": kept, "fetched": True})
