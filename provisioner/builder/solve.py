"""Plan each kind of node of a group, with this machine's apt or dnf in the node's place."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from provisioner.builder.context import BuildContext, ExtraPackages, Resolver
from provisioner.builder.downloads import Wanted
from provisioner.builder.request import Group, Kind, Part, settings_from
from provisioner.builder.trust import key_path
from provisioner.bundle.errors import refusal
from provisioner.bundle.manifest import Covered, Origin, Package, Runfile
from provisioner.bundle.writer import Blob
from provisioner.catalog import load_catalog
from provisioner.checks.driver import check_driver
from provisioner.errors import InputError, Problem
from provisioner.node import collector
from provisioner.outcome import Finding, Severity
from provisioner.planning.containers.select import engine_in_use
from provisioner.planning.driver.select import source_of, uses_runfile
from provisioner.planning.model import DryRun, DryRunRequest, Node, Plan
from provisioner.planning.packages.driver_parts import NVIDIA_PATH
from provisioner.planning.packages.manager import manager_of, system_of
from provisioner.planning.packages.repositories import vendor_repositories
from provisioner.planning.plan import draft_of, plan_node
from provisioner.settings.model import Settings
from provisioner.stages.plan import DRY_RUNS
from provisioner.survey import packages as survey_packages
from provisioner.survey.dnf import DnfRepository, whole_name
from provisioner.survey.fabric import Fabric
from provisioner.survey.facts import Facts, parse_survey
from provisioner.survey.module import ModuleFacts
from provisioner.survey.packages import AptSource
from provisioner.survey.raw import Survey
from provisioner.survey.sections import RawEngines
from provisioner.survey.signing import Signing
from provisioner.survey.site import Site
from provisioner.survey.system import BRIDGE_CLASS, GPU_CLASSES, PciDevice
from provisioner.versions import is_exact, satisfies
from provisioner.wording import listed

NOTHING_SEEN = {
    "format": 2,
    **{name: Survey.model_fields[name].default.model_dump() for name in collector.SECTIONS},
    "uid": 0,
    "python": "python3",
    "paths": {},
    "libraries": [],
    "programs": [],
    "pci": [],
    "modinfo": {},
    "packages": {},
    "units": {},
    "dpkg": {"locked": False, "last_command": None, "last_failed": False},
    "smi": None,
    "secure_boot": None,
    "processes": [],
    "gpu_holders": [],
    "kubelet_endpoint": None,
    "docker": {"running": False, "flags": [], "info": None, "config_path": "", "config": {}},
}
# provision never installs CRI-O, so a bare node that is to use it must have it.
CRIO = {
    "programs": ["crio", "crun"],
    "units": {"stdout": "Id=crio.service"},
    "engines": {
        **RawEngines().model_dump(),
        "crio": {"version": "crio version 1.33.0", "process": None, "live": "", "files": {}},
    },
}
EMPTY_REQUEST = DryRunRequest(keys={}, files={}, query=(), commands={})
# By a finding's code, the part that it says is unavailable.
PARTS: dict[str, Part] = {
    "driver-unavailable": "driver",
    "fabric-manager-unavailable": "driver",
    "kernel-headers-unavailable": "headers",
    "toolkit-unavailable": "toolkit",
}
FIXES = {
    "repo-unreachable": "Check this machine's route and https_proxy, or name a mirror with "
    "--repo-map.",
    "package-conflict": "See to any warning above, or name other repositories with --repo-map.",
    "epel-unavailable": "Name a mirror of the distribution's extras, or of EPEL, with --repo-map.",
    "kernel-headers-unavailable": "Name an archive that still has them with --repo-map, or move "
    "the nodes on with -e provision_kernel_version=latest, here and inside.",
}


def bare_node(group: Group, kind: Kind, settings: Settings, present: Collection[Part] = ()) -> Node:
    """A request's node as the planner would see it, with nothing installed but `present`."""
    catalog, blank = load_catalog(), _blank(group, kind.kernels[0], settings.engine)
    packages = dict(kind.kernel_packages)
    if "toolkit" in present:
        packages |= dict.fromkeys(catalog.toolkit.packages, settings.toolkit_version)
    kernels = {
        "installed": kind.kernels,
        "chosen": kind.kernels[-1] if settings.kernel_version == "keep" else None,
        "with_headers": kind.kernels if "headers" in present else (),
    }
    if settings.kernel_version not in ("keep", "latest"):
        kernels["chosen"] = settings.kernel_version  # the boot loader is the real node's concern
    system = Node(settings, blank, catalog).system
    facts = {
        "surveyed": False,
        "pci": _devices(kind),
        "kernels": blank.kernels.model_copy(update=kernels),
        "packages": {
            name: survey_packages.Package(version=version, configured=True, maintainer="")
            for name, version in packages.items()
        },
        "apparmor": system is None or system.family.traits.has_apparmor,
        "sources": tuple(
            AptSource(
                path="/etc/apt/sources.list",
                url=each.url,
                suite=each.suite,
                components=each.components,
                signed_by=key_path(each),
            )
            for each in group.sources
            if each.suite
        ),
        "site": Site(
            dnf_repositories=tuple(
                DnfRepository(
                    id=each.id, path="", enabled=each.enabled, urls=(each.url,), keys=(), proxy=None
                )
                for each in group.sources
                if each.id
            )
        ),
        "fabric": Fabric(bridged=kind.nvswitch == "bridge"),
        "module": ModuleFacts(
            signing=Signing(enforcer="Secure Boot" if kind.signed_modules else None)
        ),
    }
    if ("driver" in present or settings.driver_source == "none") and is_exact(
        settings.driver_version
    ):
        facts["driver"] = blank.driver.model_copy(update={"libraries": settings.driver_version})
    chosen: dict[str, object] = {"gpu_count": len(kind.gpus), "os_update": False}
    if "driver" in present:
        chosen["driver_source"] = "none"
    return Node(settings.model_copy(update=chosen), blank.model_copy(update=facts), catalog)


def obstacles(node: Node, plan: Plan) -> list[Finding]:
    """The errors of a bare node's plan that a real node would meet too."""
    # A driver that is not provision's to install has not been loaded here.
    health = set(check_driver(node.facts, node.catalog, plan.wanted_driver))
    return [
        each
        for each in plan.findings
        # With nothing installed, the headers bring their kernel. A node's own plan checks that.
        if each.severity is Severity.ERROR and each.code != "kernel-update-unasked"
        if each not in health
    ]


def _blank(group: Group, kernel: str, engine: str) -> Facts:
    release = f"ID={group.os}\nVERSION_ID={group.version}\nVERSION_CODENAME={group.codename or ''}"
    files = {
        "/etc/os-release": f'{release}\nPRETTY_NAME="{group.os} {group.version}"',
        "/proc/sys/kernel/osrelease": kernel,
        "/proc/sys/kernel/random/boot_id": "none",
    }
    survey = NOTHING_SEEN | (CRIO if engine == "crio" else {})
    return parse_survey(Survey.model_validate(survey | {"machine": group.machine, "files": files}))


def _devices(kind: Kind) -> tuple[PciDevice, ...]:
    switch = load_catalog().gpus.nvswitch_ids[0].partition("-")[0]
    devices = [(each, GPU_CLASSES[-1]) for each in kind.gpus]
    devices += [(switch, BRIDGE_CLASS)] if kind.nvswitch == "pci" else []
    return tuple(
        PciDevice(address=f"0000:{bus:02x}:00.0", device_id=id, device_class=sort, driver=None)
        for bus, (id, sort) in enumerate(devices, 1)
    )


@dataclass
class Solution:
    covered: list[Covered] = field(default_factory=list)
    packages: dict[Package, Blob] = field(default_factory=dict)
    runfiles: dict[Runfile, Blob] = field(default_factory=dict)


def solve(
    group: Group, resolver: Resolver, names: Sequence[str], context: BuildContext
) -> Solution:
    """`names` are packages that the operator adds. Raises InputError."""
    solution = Solution()
    for kind in (each for each in group.nodes if not each.only_verified):
        node, plan = _settle(group, kind, resolver, context)
        dry_run = node.dry_run
        request = dry_run.request if dry_run else EMPTY_REQUEST
        if dry_run is None:
            resolver.dry_run(request)
        parts = [
            name
            for name in kind.driver_parts
            for offer in (dry_run.answer.available.get(name, ()) if dry_run else ())
            if plan.wanted_driver and satisfies(offer.version, plan.wanted_driver)
        ]
        optional = tuple(
            dict.fromkeys((*kind.packages, *parts, *kind.if_offered, *_also(group, kind)))
        )
        packages = resolver.closure(
            request, ExtraPackages(names, optional, group.tied), _origins(node)
        )
        solution.packages |= packages
        solution.runfiles |= dict(_runfiles(node, context))
        solution.covered += [_covered(node, plan, kind)] if kind.gpus else []
    gathered = {each.name for each in solution.packages}
    gathered |= {
        whole_name(each.name, each.version, each.architecture) for each in solution.packages
    }
    for kind in group.nodes:
        if absent := sorted(set(kind.packages) - gathered):
            title = _title(group, kind)
            context.reporter.warn(f"{title} need {listed(absent)}, which cannot be had.")
    return solution


def _also(group: Group, kind: Kind) -> Iterator[str]:
    """More packages to include, which a bare node's final plan may not name."""
    settings = settings_from(kind.settings)
    if settings.kernel_version == "latest":
        # Ubuntu's linux-generic must move with linux-image-generic, or be removed.
        yield from (name.replace("-image", "", 1) for name in kind.kernel_packages)
    if "driver" in kind.has:
        # Even if the driver is left out, its module is built for each new kernel.
        node = bare_node(group, kind, settings)
        yield from system_of(node).family.build_packages or node.catalog.systems.build_packages
        yield from map(manager_of(node).kernels.headers, kind.kernels)


def _settle(
    group: Group, kind: Kind, resolver: Resolver, context: BuildContext
) -> tuple[Node, Plan]:
    """Plan the nodes. A part that they have is left out if the repositories have dropped it."""
    settings, present = settings_from(kind.settings), set[Part]()
    while True:
        node, plan = _resolved(bare_node(group, kind, settings, present), kind, resolver)
        errors = obstacles(node, plan)
        if not errors:
            return node, plan
        unavailable = {PARTS[each.code] for each in errors if each.code in PARTS}
        dispensable = unavailable.intersection(kind.has) - present
        if not dispensable:
            raise InputError(*(_problem(group, kind, each) for each in errors))
        context.reporter.warn(
            f"{_title(group, kind)} have a {listed(sorted(dispensable))} that the repositories no "
            "longer offer. The bundle serves them as they are, but could not set one up anew."
        )
        present |= dispensable


def _resolved(node: Node, kind: Kind, resolver: Resolver) -> tuple[Node, Plan]:
    for _ in range(DRY_RUNS + 1):
        # From the draft: a plan has no request while any error blocks it, even one ignored here.
        plan, request = plan_node(node), draft_of(node).request
        if request is None or obstacles(node, plan):
            return node, plan
        query = tuple(dict.fromkeys((*request.query, *kind.driver_parts)))
        answer = resolver.dry_run(request.model_copy(update={"query": query}))
        node = replace(node, dry_run=DryRun(request=request, answer=answer))
    cause = "The repositories changed while the bundle was planned."
    raise refusal(cause, "Run the same command again.")


def _problem(group: Group, kind: Kind, finding: Finding) -> Problem:
    message = finding.message.replace("The node cannot", "This machine cannot")
    return Problem(f"{_title(group, kind)}: {message}", FIXES.get(finding.code, finding.fix))


def _title(group: Group, kind: Kind) -> str:
    latest = kind.settings.get("kernel_version") == "latest"
    return f"Nodes of {group.title} with {'the latest kernel' if latest else kind.kernels[0]}"


def _origins(node: Node) -> Mapping[str, Origin]:
    driver, toolkit, docker = (each.url for each in vendor_repositories(node))
    own = [each.url for each in node.facts.sources]
    own += [url for each in node.facts.site.dnf_repositories for url in each.urls]
    mirrors = (url for url in own if NVIDIA_PATH in url)
    return {**dict.fromkeys((*mirrors, driver), "driver"), toolkit: "toolkit", docker: "docker"}


def _runfiles(node: Node, context: BuildContext) -> Iterator[tuple[Runfile, Blob]]:
    runfile, version = draft_of(node).needs.runfile, node.settings.driver_version
    if runfile:
        wanted = Wanted((runfile.url,), runfile.checksums)
        (blob,) = context.downloads.fetch_all(f"The .run file of driver {version}", [wanted])
        yield Runfile(version=version, machine=node.facts.os.machine, sha256=blob.sha256), blob


def _covered(node: Node, plan: Plan, kind: Kind) -> Covered:
    os, version, machine = node.platform
    settled, engine = plan.settled, engine_in_use(node)
    source = "runfile" if uses_runfile(node) else source_of(node) or "none"
    return Covered(
        os=os,
        version=version,
        machine=machine,
        kernels=kind.kernels if settled.kernel_version == "keep" else (settled.kernel_version,),
        gpus=kind.gpus,
        driver=None if source == "none" else plan.wanted_driver,
        driver_source=source,
        toolkit=None if settled.toolkit_version == "auto" else settled.toolkit_version,
        engine=engine,
    )
