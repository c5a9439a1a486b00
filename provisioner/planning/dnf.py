"""A node's needs as dnf commands, with EPEL and CRB where DKMS and the driver want them."""

from collections.abc import Iterable

from provisioner.node.ini import MARK
from provisioner.planning.model import Needs, Node, System
from provisioner.planning.repositories import dnf_entries, has_own_entry, is_direct
from provisioner.planning.steps import Argv, File
from provisioner.planning.steps.packages import Edit
from provisioner.survey.dnf import DnfRepository, parse_ini
from provisioner.survey.entries import CRB, EPEL
from provisioner.survey.unfinished import cut_transaction

DNF = (
    "dnf",
    "--assumeyes",
    "--setopt=install_weak_deps=False",
    "--setopt=installonly_limit=0",  # or a new kernel costs the oldest
    "--setopt=exit_on_lock=True",  # or it waits for ever
    "--setopt=*.skip_if_unavailable=1",  # a broken repository that is not needed stops nothing
)
DOWNLOAD_ONLY = "--downloadonly"
ERASE = "--allowerasing"
STREAM = "/etc/dnf/modules.d/nvidia-driver.module"


def stream_file(node: Node, stream: str) -> File | None:
    """As `dnf module enable` would write it, unless that stream is enabled already."""
    own = node.facts.own_files.get(STREAM)
    state = parse_ini(own.content if own else "").get("nvidia-driver", {})
    if (state.get("stream"), state.get("state")) == (stream, "enabled"):
        return None
    body = f"name=nvidia-driver\nstream={stream}\nprofiles=\nstate=enabled\n"
    return File(path=STREAM, content=f"[nvidia-driver]\n{body}")


def epel_package(node: Node, system: System, needs: Needs) -> str | None:
    """What must add EPEL first: nothing where a repository of the node's has DKMS."""
    own = {each.id.lower() for each in node.facts.site.dnf_repositories}
    offers = node.offers.answer.offers.get("dkms", ()) if node.offers else ()
    at_hand = any(map(EPEL.fullmatch, own)) or any(offer.url.lower() in own for offer in offers)
    if at_hand or node.bundle or "dkms" not in needs.install:
        return None
    major = system.release.version
    by_os = {
        "rhel": node.settings.epel_url.format(major=major),
        "ol": f"oracle-epel-release-el{major}",
    }
    return by_os.get(node.facts.os.id, "epel-release")


def epel_scope(entries: Iterable[DnfRepository], also: Iterable[str] = ()) -> list[Edit]:
    """EPEL also has Slurm and much else that a site builds itself, often in newer versions."""
    names = ",".join(sorted({"dkms", "epel-release", *also}))
    return [
        Edit(path=each.path, section=each.id, key="includepkgs", value=names)
        for each in entries
        if each.enabled and not each.limited
    ]


def unlimited(argv: Argv, edits: Iterable[Edit]) -> Argv:
    """The install that was rehearsed before those limits, and may need a dependency beyond."""
    return (argv[0], *(f"--setopt={each.section}.includepkgs=*" for each in edits), *argv[1:])


def commands(node: Node, system: System, needs: Needs) -> dict[str, Argv]:
    dnf = (*DNF, *_repository_options(node, system, needs))
    found: dict[str, Argv] = {}
    cut = cut_transaction(node.facts.journal)
    if cut and cut.superseded:
        found["discard"] = ("rpm", "--erase", "--nodeps", *cut.superseded)
    epel = epel_package(node, system, needs)
    if epel:
        found["prepare"] = (
            *DNF,
            *["--setopt=proxy="] * is_direct(node.settings, epel),
            "install",
            epel,
        )
    specs = {
        name: f"{name}-{version}" if version else name for name, version in needs.install.items()
    }
    if specs:
        found["install"] = (*dnf, "install", ERASE, *specs.values())
    if needs.reinstall:
        found["reinstall"] = (*dnf, "reinstall", *(n for n in specs if n in node.facts.packages))
    if cut and cut.doubtful:
        found["redo"] = (*dnf, "reinstall", *cut.doubtful)
    # dnf cannot be told to remove in an install. What conflicts goes there; this is the rest.
    erased = node.offers.simulation("install").removes if node.offers else ()
    left = [name for name in dict.fromkeys(needs.remove) if name not in erased]
    if left and (node.offers or not specs):
        found["remove"] = (*DNF, "remove", "--noautoremove", *left)
    if needs.os_update:
        held = (*system.family.locked, *node.catalog.toolkit.packages)
        new = ["--disablerepo=epel*,*_EPEL"] if epel else []
        found["upgrade"] = (*DNF, *new, "upgrade", f"--exclude=kernel*,{','.join(held)}")
    return found


def _repository_options(node: Node, system: System, needs: Needs) -> list[str]:
    """For this transaction only: the site's files stay as they are."""
    if node.bundle:
        return []
    drivers = [each for each in needs.repositories if each.name == "driver"]
    wanted = [CRB, EPEL] if drivers or "dkms" in needs.install else []
    options = [
        f"--enablerepo={each.id}"
        for each in node.facts.site.dnf_repositories
        if not each.enabled and any(pattern.fullmatch(each.id.lower()) for pattern in wanted)
    ]
    if drivers and not has_own_entry(node, system, drivers[0]):
        options.append("--setopt=provision-driver.includepkgs=*")  # for any dependency
    if drivers and system.release.streams and not needs.stream:
        # The fabric manager is in the driver's streams, and must be seen whichever is enabled.
        ids = [each.id for each in dnf_entries(node, system, drivers[0])] or ["provision-driver"]
        options += [f"--setopt={each}.module_hotfixes=1" for each in ids]
    return options


def addition(edit: Edit) -> Argv:
    """For a file that is not there before the commands run, and lacks the key."""
    lines = rf"{MARK}{edit.key}\n{edit.key}={edit.value}"
    return ("sed", "-i", rf"/^\[{edit.section}\]/a {lines}", edit.path)


def without_removals(argv: Argv) -> Argv:
    return tuple(word for word in argv if word != ERASE)
