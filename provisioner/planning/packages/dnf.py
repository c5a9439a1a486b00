"""dnf and rpm: the EL family, with EPEL and CRB where DKMS and the driver want them."""

import re
from collections.abc import Collection, Iterable, Iterator
from string import Template

from provisioner.node.files import MARK
from provisioner.node.packages.dnf import NEVER_STALE
from provisioner.node.packages.lists import release_of
from provisioner.node.packages.managers import CALLING_HOME
from provisioner.planning.model import Draft, DryRun, Node, PackageRequest, Repository
from provisioner.planning.packages.dnf_kernels import RpmKernels
from provisioner.planning.packages.driver_parts import RPM_PREBUILT, is_driver_package
from provisioner.planning.packages.locks import lock, own_locks, unlock
from provisioner.planning.packages.manager import (
    DIRECT,
    Differences,
    Kernels,
    PackageManager,
    SiteRepository,
    simulated_installs,
)
from provisioner.planning.packages.repositories import (
    NVIDIA_TITLE,
    OWN_REPOS,
    RETIRED_KEY,
    bare_url,
    driver_repository,
    driver_scope,
    has_own_entry,
    is_direct,
)
from provisioner.steps import HEADER, Argv, Edit, File, PackagesStep
from provisioner.survey.dnf import DnfRepository, parse_ini
from provisioner.survey.entries import CRB, EPEL
from provisioner.survey.journal import cut_transaction
from provisioner.survey.site import DNF_CONFIG
from provisioner.versions import branch_of, is_exact, newest_rpm, satisfies, upstream
from provisioner.wording import listed

DNF = (
    "dnf",
    "--assumeyes",
    "--setopt=install_weak_deps=False",
    "--setopt=installonly_limit=0",  # or a new kernel costs the oldest
    "--setopt=exit_on_lock=True",  # or it waits for ever
    "--setopt=*.skip_if_unavailable=1",  # a broken repository that is not needed stops nothing
)
ERASE = "--allowerasing"
STREAM = "/etc/dnf/modules.d/nvidia-driver.module"
DNF_OFFLINE = (
    "--disablerepo=*",
    f"--disableplugin=versionlock,{CALLING_HOME}",
    "--setopt=protect_running_kernel=False",
)
RPM_DISCARD = ("rpm", "--erase", "--nodeps")
# Unlike dnf, rpm never removes dependents. The query skips what the install has already removed.
RPM_ERASE = 'rpm --query "$@" | grep -v " " | xargs --no-run-if-empty rpm --erase'
# An rpm that leaves takes its version out of DKMS, after the one that replaces it has put it in.
REGISTER_AGAIN = (
    'cd /usr/src && for each in nvidia*-"$0"; do dkms add "${each%-*}/$0" || true; done'
)
DISTRIBUTIONS = re.compile(r"baseos|appstream|crb|powertools|codeready|epel", re.IGNORECASE)


class Dnf(PackageManager):
    name = "dnf"
    database = "rpm"
    keyrings = "/etc/pki/rpm-gpg"
    download_only = "--downloadonly"
    signs_packages = True
    clean = ("dnf", "clean", "all")
    install_by_hand = "dnf install -y"
    list_holds = "dnf versionlock list"
    repository_folder = "/etc/yum.repos.d/"
    tells_sources_apart = False
    where_to_look = (
        "Check the node's repositories (`dnf repolist`), its excludes in dnf.conf and its "
        "locks (`dnf versionlock list`)."
    )

    @property
    def kernels(self) -> Kernels:
        return RpmKernels(self.node)

    def newest(self, versions: Iterable[str]) -> str | None:
        return newest_rpm(versions)

    def toolkit_url_fields(self) -> dict[str, str]:
        return {"format": "rpm", "arch": self.node.facts.os.machine}

    def docker_url_parts(self) -> tuple[str, str]:
        os, release = self.node.facts.os, self.system.release.version
        return "rhel" if os.id == "rhel" else "centos", f"/{release}/{os.machine}/stable"

    def _url(self, url: str) -> str:
        machine, release = self.node.facts.os.machine, self.system.release.version
        return Template(url).safe_substitute(basearch=machine, releasever=release)

    def _entries(self, repository: Repository) -> list[DnfRepository]:
        return [
            each
            for each in self.node.facts.site.dnf_repositories
            if each.enabled and bare_url(repository.url) in map(bare_url, map(self._url, each.urls))
        ]

    def entry_paths(self, repository: Repository) -> list[str]:
        return [each.path for each in self._entries(repository)]

    def entry_file(self, repository: Repository) -> File:
        node = self.node
        fields = {
            "name": repository.title,
            "baseurl": repository.url,
            "gpgcheck": int(not repository.signs_metadata),
            "repo_gpgcheck": int(repository.signs_metadata),
            "gpgkey": f"file://{self.keyring_path(repository)}",
        } | ({"proxy": "_none_"} if is_direct(node.settings, repository.url) else {})
        if repository.name == "driver":
            # It also has CUDA, NCCL and more, which a site may get from elsewhere.
            fields["includepkgs"] = ",".join(driver_scope(node))
        body = "".join(f"{key}={value}\n" for key, value in fields.items())
        name = repository.name
        return File(path=f"{OWN_REPOS}{name}.repo", content=f"{HEADER}[provision-{name}]\n{body}")

    def index_url(self, repository: Repository) -> str:
        return f"{repository.url}/repodata/repomd.xml"

    def site_repositories(self) -> Iterator[SiteRepository]:
        for entry in (each for each in self.node.facts.site.dnf_repositories if each.enabled):
            url = self._url("".join(entry.urls[:1]))
            yield SiteRepository(
                f"its repository {entry.id}",
                entry.path,
                url,
                # Only dnf knows its other variables, and the login that a path may need.
                probe=re.sub(r"(?<=[^/:])/.*", "/", url),
                vital=bool(DISTRIBUTIONS.search(entry.id)) and len(entry.urls) == 1,
                proxy=DIRECT if entry.proxy in ("", "_none_") else entry.proxy,
            )

    def failure_prefixes(self, repository: Repository) -> tuple[str, ...]:
        ids = (f"provision-{repository.name}", *(each.id for each in self._entries(repository)))
        return tuple(f"{id}:" for id in ids)

    def stale_keyring(self, repository: Repository) -> str | None:
        path = self.keyring_path(repository)
        named = [key for each in self._entries(repository) for key in each.keys]
        stale = named and all(RETIRED_KEY in key.upper() for key in named)
        return path if stale and path not in self.node.facts.own_files else None

    def import_keys(self, paths: Iterable[str]) -> list[Argv]:
        return [("rpm", "--import", path) for path in paths]

    def limit_repositories(self, adding: Collection[str], draft: Draft) -> list[str]:
        """Only an entry that was added without a limit needs one. A new one is written with it."""
        node, system = self.node, self.system
        facts, limited = node.facts, []
        path = self.entry_file(driver_repository(node, system)).path
        own = facts.own_files.get(path)
        stays = path not in (*adding, *draft.needs.discard)
        if own and stays and "\nincludepkgs=" not in own.content:
            line = f"includepkgs={','.join(driver_scope(node))}\n"
            draft.needs.files.append(File(path=path, content=own.content + line))
            limited.append(NVIDIA_TITLE)
        if facts.own_epel is not None:
            entries = [
                each for each in facts.site.dnf_repositories if EPEL.fullmatch(each.id.lower())
            ]
            # What the site has since installed from it keeps getting its fixes.
            edits = _epel_scope(entries, facts.own_epel.packages)
            draft.needs.edits += edits
            limited += ["EPEL"] if edits else []
        return limited

    @property
    def own_proxy(self) -> str | None:
        return self.node.facts.site.dnf_proxy

    def use_proxy(self, url: str, direct: Iterable[str], needs: PackageRequest) -> bool:
        """dnf has no folder of settings, so its own files are edited."""
        edits = self._direct_edits(self.node.facts.site.dnf_repositories)
        if self.own_proxy != url:
            edits.insert(0, Edit(path=DNF_CONFIG, section="main", key="proxy", value=url))
        needs.edits += edits
        return bool(edits)

    def _direct_edits(self, entries: Iterable[DnfRepository]) -> list[Edit]:
        return [
            Edit(path=each.path, section=each.id, key="proxy", value="_none_")
            for each in entries
            if each.proxy is None
            and not each.path.startswith(OWN_REPOS)
            and any(is_direct(self.node.settings, address) for address in each.urls)
        ]

    def drop_old_proxy(self, draft: Draft) -> None:
        settings, site = self.node.settings, self.node.facts.site
        wanted = {(DNF_CONFIG, "main")} | {
            (each.path, each.id)
            for each in site.dnf_repositories
            if any(is_direct(settings, address) for address in each.urls)
        }
        old = [place for place in site.dnf_edits if not (settings.proxy and place in wanted)]
        draft.needs.edits += (
            Edit(path=path, section=at, key="proxy", value=None) for path, at in old
        )
        if old:
            places = listed(f"[{section}] of {path}" for path, section in old)
            draft.change("site-proxy-remove", f"Put the site's own proxy setting back in {places}")

    def update_trust(self, has_authorities: bool, needs: PackageRequest) -> None:
        needs.trust = ("update-ca-trust",)

    def hold(self, draft: Draft, name: str, packages: tuple[str, ...], *versions: str) -> bool:
        version = re.sub(r"^\d+:|-.*", "", versions[0])
        # Epoch, release and architecture are left open.
        locks = [f"{package}-{version}-*.*" for package in packages]
        return lock(self.node, draft, name, locks, replacing=packages)

    def hold_driver(self, version: str, package_version: str | None, draft: Draft) -> bool:
        """Lock every part: with one left out, each `dnf upgrade` would fail."""
        node, system = self.node, self.system
        pattern = version if is_exact(version) else f"{version}.*"
        usual = [f"{name}-{pattern}-*.*" for name in system.family.locked]
        present = {
            name: package.version
            for name, package in node.facts.packages.items()
            if name not in draft.needs.remove
            and (
                satisfies(package.version, version)
                or upstream(package.version) == node.facts.driver.libraries
            )
        }
        parts = {
            name: each
            for name, each in (present | simulated_installs(node)).items()
            if is_driver_package(name, each)
        }
        # A later build of prebuilt modules is for a later kernel, and requires it.
        others = {
            f"{name}-{each.rpartition(':')[2]}.*"
            if RPM_PREBUILT.fullmatch(name) and satisfies(each, version)
            else f"{name}-{pattern}-*.*"
            for name, each in parts.items()
        }
        # The lock on a package that has gone since is no reason for a change.
        others |= {
            each for each in own_locks(node, draft, "driver").split() if f"-{pattern}-" in each
        }
        locks = [*usual, *sorted(others - set(usual))]
        return lock(node, draft, "driver", locks, replacing=(*system.family.locked, *parts))

    def release(self, draft: Draft, name: str) -> bool:
        return unlock(self.node, draft, name)

    def is_held(self, name: str) -> bool:
        return bool(own_locks(self.node, Draft(), name))

    def version_with_driver(self, version: str) -> str | None:
        return version if is_exact(version) else f"{version}.*"

    def move_with_driver(
        self, name: str, version: str, of_old_driver: bool, needs: PackageRequest
    ) -> None:
        """Nothing is requested before the dry run: dnf refuses a name that the version lacks."""
        offered = self.node.offered(name)
        if any(satisfies(each, version) for each in offered or ()):
            needs.install[name] = self.version_with_driver(version)
        elif offered is not None and of_old_driver:
            needs.remove.append(name)

    def prepare_driver(
        self, version: str, flavour: str, is_nvidias: bool, needs: PackageRequest
    ) -> None:
        if self.system.release.streams and is_nvidias:
            needs.stream = f"{branch_of(version)}-{'open' if flavour == 'open' else 'dkms'}"
            needs.pins += filter(None, [_stream_file(self.node, needs.stream)])
        if self.node.facts.driver.package:
            needs.after.append(("sh", "-c", REGISTER_AGAIN, version))

    def forget_driver_repository(self, needs: PackageRequest) -> None:
        if STREAM in self.node.facts.own_files:
            needs.discard.append(STREAM)

    def install(self, *names: str) -> Argv:
        return (*DNF, "install", *names)

    def commands(self, needs: PackageRequest) -> dict[str, Argv]:
        node, system = self.node, self.system
        dnf = (*DNF, *self._repository_options(needs))
        found: dict[str, Argv] = {}
        if self._superseded:
            found["discard"] = (*RPM_DISCARD, *self._superseded)
        epel = self._epel_package(needs)
        if epel:
            direct = ["--setopt=proxy="] if is_direct(node.settings, epel) else []
            found["prepare"] = (*DNF, *direct, "install", epel)
        specs = {
            name: f"{name}-{version}" if version else name
            for name, version in needs.install.items()
        }
        if specs:
            found["install"] = (*dnf, "install", ERASE, *specs.values())
        if needs.reinstall:
            present = (name for name in specs if name in node.facts.packages)
            found["reinstall"] = (*dnf, "reinstall", *present)
        if self.doubtful:
            found["redo"] = (*dnf, "reinstall", *self.doubtful)
        # dnf cannot be told to remove in an install. What conflicts goes there; this is the rest.
        erased = node.dry_run.simulation("install").removes if node.dry_run else ()
        left = [name for name in dict.fromkeys(needs.remove) if name not in erased]
        if left and (node.dry_run or not specs):
            found["remove"] = (*DNF, "remove", "--noautoremove", *left)
        if needs.os_update:
            held = (*system.family.locked, *node.catalog.toolkit.packages)
            new = ["--disablerepo=epel*,*_EPEL"] if epel else []
            found["upgrade"] = (*DNF, *new, "upgrade", f"--exclude=kernel*,{','.join(held)}")
        return found

    def _repository_options(self, needs: PackageRequest) -> list[str]:
        """For this transaction only: the site's files stay as they are."""
        node, system = self.node, self.system
        if node.bundle:
            return []
        drivers = [each for each in needs.repositories if each.name == "driver"]
        wanted = [CRB, EPEL] if drivers or "dkms" in needs.install else []
        options = [
            f"--enablerepo={each.id}"
            for each in node.facts.site.dnf_repositories
            if not each.enabled and any(pattern.fullmatch(each.id.lower()) for pattern in wanted)
        ]
        if drivers and not has_own_entry(node, drivers[0]):
            options.append("--setopt=provision-driver.includepkgs=*")  # for any dependency
        if drivers and system.release.streams and not needs.stream:
            # The fabric manager is in the driver's streams, and must be seen whichever is enabled.
            ids = [each.id for each in self._entries(drivers[0])] or ["provision-driver"]
            options += [f"--setopt={each}.module_hotfixes=1" for each in ids]
        return options

    def _epel_package(self, needs: PackageRequest) -> str | None:
        """The package that adds EPEL. None if one of the node's repositories has DKMS."""
        node, system = self.node, self.system
        own = {each.id.lower() for each in node.facts.site.dnf_repositories}
        dkms = node.dry_run.answer.available.get("dkms", ()) if node.dry_run else ()
        at_hand = any(map(EPEL.fullmatch, own)) or any(each.url.lower() in own for each in dkms)
        if at_hand or node.bundle or "dkms" not in needs.install:
            return None
        major = system.release.version
        by_os = {
            "rhel": node.settings.epel_url.format(major=major),
            "ol": f"oracle-epel-release-el{major}",
        }
        return by_os.get(node.facts.os.id, "epel-release")

    def without_removals(self, argv: Argv) -> Argv:
        return tuple(word for word in argv if word != ERASE)

    def after_dry_run(self, name: str, argv: Argv, dry_run: DryRun) -> tuple[Argv, list[Argv]]:
        limits = _epel_scope(dry_run.answer.added)
        if name == "prepare":
            return argv, [_as_command(each) for each in (*limits, *self.late_edits(dry_run))]
        if name == "install":
            # Its dry run came before EPEL's limits, so it may need a dependency beyond them.
            argv = (argv[0], *(f"--setopt={e.section}.includepkgs=*" for e in limits), *argv[1:])
        return argv, []

    def late_edits(self, dry_run: DryRun) -> list[Edit]:
        return self._direct_edits(dry_run.answer.added)

    def offline(self, argv: Argv, lists: str) -> Argv:
        if argv[0] != DNF[0]:
            return argv
        last = release_of(lists) if "://" in argv[-1] else argv[-1]
        return (*argv[:2], NEVER_STALE, *argv[2:-1], last)

    def finishing(self, step: PackagesStep, from_snapshots: bool = False) -> PackagesStep:
        return step.model_copy(update={"finish_rpm": True})

    @property
    def doubtful(self) -> list[str]:
        cut = cut_transaction(self.node.facts.journal)
        return cut.doubtful if cut else []

    @property
    def _superseded(self) -> list[str]:
        """The old versions that a transaction which was cut short has left in rpm's database."""
        cut = cut_transaction(self.node.facts.journal)
        return list(cut.superseded) if cut else []

    @property
    def can_simulate(self) -> bool:
        return not self._superseded

    def rollback_dry_run(self, restored: Differences, removed: Differences) -> dict[str, Argv]:
        files, found = [each.file for each in restored.values() if each.file], {}
        if files:
            found["install"] = (*DNF, *DNF_OFFLINE, "install", ERASE, *files)
        if removed:
            found["remove"] = (*DNF, *DNF_OFFLINE, "remove", "--noautoremove", *removed)
        return found

    def rollback(
        self, restored: Differences, removed: Differences, dkms_driver: str | None
    ) -> list[Argv]:
        commands: list[Argv] = []
        if self._superseded:
            commands.append((*RPM_DISCARD, *self._superseded))
        commands += filter(None, [self.rollback_dry_run(restored, removed).get("install")])
        if again := [e.file for name, e in restored.items() if name in self.doubtful and e.file]:
            commands.append((*DNF, *DNF_OFFLINE, "reinstall", *again))
        if removed:
            commands.append(("sh", "-c", RPM_ERASE, "sh", *removed))
        if dkms_driver:
            commands.append(("sh", "-c", REGISTER_AGAIN, dkms_driver))
        return commands


def _stream_file(node: Node, stream: str) -> File | None:
    """As `dnf module enable` would write it, unless that stream is enabled already."""
    own = node.facts.own_files.get(STREAM)
    state = parse_ini(own.content if own else "").get("nvidia-driver", {})
    if (state.get("stream"), state.get("state")) == (stream, "enabled"):
        return None
    body = f"name=nvidia-driver\nstream={stream}\nprofiles=\nstate=enabled\n"
    return File(path=STREAM, content=f"[nvidia-driver]\n{body}")


def _as_command(edit: Edit) -> Argv:
    """An edit that adds a key, for a file that exists only once a command has run."""
    lines = rf"{MARK}{edit.key}\n{edit.key}={edit.value}"
    return ("sed", "-i", rf"/^\[{edit.section}\]/a {lines}", edit.path)


def _epel_scope(entries: Iterable[DnfRepository], also: Iterable[str] = ()) -> list[Edit]:
    """EPEL also has Slurm and much else that a site builds itself, often in newer versions."""
    names = ",".join(sorted({"dkms", "epel-release", *also}))
    return [
        Edit(path=each.path, section=each.id, key="includepkgs", value=names)
        for each in entries
        if each.enabled and not each.limited
    ]


MANAGER = Dnf
