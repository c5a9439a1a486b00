"""apt and dpkg: Debian and Ubuntu."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatch
from itertools import chain

from provisioner.node.packages.apt_lists import SCOPE_PIN
from provisioner.node.packages.lists import apt_options
from provisioner.node.packages.own_installs import OWN_OPTION
from provisioner.node.packages.snapshots import STORE
from provisioner.planning.model import Draft, PackageRequest, Repository
from provisioner.planning.packages import from_bundle
from provisioner.planning.packages.apt_kernels import DebKernels, ProxmoxKernels
from provisioner.planning.packages.driver_parts import KERNELS, NVIDIAS, finishes_dpkg
from provisioner.planning.packages.kernel_packages import is_proxmox
from provisioner.planning.packages.manager import (
    DIRECT,
    Differences,
    Kernels,
    PackageManager,
    SiteRepository,
)
from provisioner.planning.packages.pins import GUARD, add_pin, path_of, pin, stanza
from provisioner.planning.packages.repositories import (
    NVIDIA_TITLE,
    OWN_SOURCES,
    RETIRED_KEY,
    SCOPE_CHANGE,
    bare_url,
    driver_repository,
    driver_scope,
    has_own_entry,
    is_set,
)
from provisioner.steps import HEADER, Argv, File, PackagesStep
from provisioner.survey.packages import AptSource, parse_sources, sources_entry
from provisioner.versions import is_exact, newest, numbers, satisfies, upstream

APT_GET = (
    "apt-get",
    OWN_OPTION,
    "--yes",
    "--quiet",
    "--no-install-recommends",
    "--option=DPkg::Options::=--force-confdef",
    "--option=DPkg::Options::=--force-confold",
)
# A mirror that is silent is passed over well before the download counts as stalled.
TIMEOUTS = tuple(
    f"--option=Acquire::{each}" for each in ("Retries=1", "http::Timeout=20", "https::Timeout=20")
)
DOWNLOAD = ("apt-get", "--quiet", *TIMEOUTS, "download")
# apt, even with --fix-broken, passes over a half-installed package that has the wanted version.
# Its --reinstall would be a transaction that no dry run has checked. DOWNLOAD follows this.
UNPACK_AGAIN = (
    "sh",
    "-c",
    r"""folder=$(mktemp -d -p /var/tmp provision-XXXXXX) && cd "$folder" || exit
dpkg-query --show --showformat '${binary:Package} ${Version} ${Status}\n' |
while read -r name version wanted _ state; do
    [ "$wanted $state" = "install half-installed" ] && rm -f ./*.deb && "$@" "$name" &&
        [ "$(dpkg-deb --field ./*.deb Version)" = "$version" ] &&
        dpkg --force-confdef --force-confold --unpack ./*.deb </dev/null
done
rm -rf "$folder"
""",
    "sh",
)
APT_OFFLINE = (
    "--option=Dir::Etc::SourceList=/dev/null",
    "--option=Dir::Etc::SourceParts=/dev/null",
    "--option=Dir::Cache::pkgcache=",
    "--option=Dir::Cache::srcpkgcache=",
    "--option=APT::Sandbox::User=root",
)
# Replaces DOWNLOAD in a rollback: copies the snapshot of the package that the next word names.
FROM_STORE = (
    "sh",
    "-c",
    """row='${Package} ${Architecture} ${Version}'
wanted=$(dpkg-query --show --showformat "$row" "$1") || exit
for file in "$0/${1%:*}"[@,]*.deb; do
    [ "$(dpkg-deb --show --showformat "$row" "$file")" = "$wanted" ] && exec cp "$file" .
done
exit 1
""",
    STORE,
)
APT_PROXY = "/etc/apt/apt.conf.d/99provision-proxy"
TRUSTED = "/etc/apt/trusted.gpg"
PINNED = "*nvidia* libcuda* libnv* libxnvctrl* cuda-drivers*"
# At an installed package's 100, apt upgrades from there what no other repository has. Below that it
# upgrades nothing.
USUAL, LAST_RESORT, NEVER = 500, 100, 99
NVIDIA = "o=NVIDIA,l=NVIDIA CUDA"


class Apt(PackageManager):
    name = "apt"
    database = "dpkg"
    keyrings = "/etc/apt/keyrings"
    download_only = "--download-only"
    signs_packages = False
    clean = ("apt-get", "clean")
    install_by_hand = "apt-get update && apt-get install -y"
    list_holds = "apt-mark showhold"
    repository_folder = "/etc/apt/"
    settings_folders = ("/etc/apt/apt.conf.d/",)
    refresh = ("apt-get", "--quiet", *TIMEOUTS, "update")
    where_to_look = (
        "Check the node's repositories (`apt-get update`), holds (`apt-mark showhold`) "
        "and pins (`apt-cache policy`)."
    )

    @property
    def kernels(self) -> Kernels:
        kind = ProxmoxKernels if is_proxmox(self.node.facts.kernels.next) else DebKernels
        return kind(self.node)

    def newest(self, versions: Iterable[str]) -> str | None:
        return newest(versions)

    def toolkit_url_fields(self) -> dict[str, str]:
        return {"format": "deb", "arch": self.system.architecture.dpkg}

    def docker_url_parts(self) -> tuple[str, str]:
        return self.system.release.family, ""

    def _url(self, source: AptSource) -> str:
        return source.url.replace("$(ARCH)", self.system.architecture.dpkg)

    def _entries(self, repository: Repository) -> list[AptSource]:
        wanted = bare_url(repository.url)
        return [each for each in self.node.facts.sources if bare_url(self._url(each)) == wanted]

    def entry_paths(self, repository: Repository) -> list[str]:
        return [each.path for each in self._entries(repository)]

    def entry_file(self, repository: Repository) -> File:
        url, key = repository.url + "/", self.keyring_path(repository)
        text = sources_entry(url, repository.suite, repository.components, key)
        return File(path=f"{OWN_SOURCES}{repository.name}.sources", content=HEADER + text)

    def index_url(self, repository: Repository) -> str:
        return _index(repository.url, repository.suite)

    def site_repositories(self) -> Iterator[SiteRepository]:
        for source in self.node.facts.sources:
            url = self._url(source)
            vital = source.suite == self.node.facts.os.codename and "main" in source.components
            yield SiteRepository(
                "one of its repositories", source.path, url, _index(url, source.suite), vital
            )

    def stale_keyring(self, repository: Repository) -> str | None:
        node = self.node
        entries, keyrings = self._entries(repository), node.facts.site.keyrings
        if not entries:
            return None
        named = entries[0].signed_by
        paths = [named] if named else [path for path in keyrings if path.startswith(TRUSTED)]
        trusted = [
            each for path in paths if path in keyrings for each in keyrings[path].fingerprints
        ]
        if not trusted or any(map(repository.is_key, trusted)):
            return None
        # A mirror may be signed with a key of the site's, of which the settings say nothing.
        certain = is_set(node, "driver_repo_key_fingerprint") or not is_set(node, "driver_repo_url")
        retired = any(each.endswith(RETIRED_KEY) for each in trusted)
        if retired or (certain and named):
            return named or f"{TRUSTED}.d/provision-driver.asc"
        return None

    def components_file(self, wanted: Iterable[str]) -> File | None:
        node = self.node
        path = f"{OWN_SOURCES}components.sources"
        earlier = [name for s in node.facts.sources if s.path == path for name in s.components]
        codename = node.facts.os.codename
        sites = [s for s in node.facts.sources if not s.path.startswith(OWN_SOURCES)]
        stanzas = []
        for suite in (codename, f"{codename}-updates", f"{codename}-security"):
            entries = [s for s in sites if s.suite == suite and _is_distribution(s)]
            main = next((entry for entry in entries if "main" in entry.components), None)
            have = {name for entry in entries for name in entry.components}
            missing = sorted({*wanted, *earlier} - have)
            if main and missing:
                stanzas.append(sources_entry(main.url, suite, missing, main.signed_by))
        return File(path=path, content=HEADER + "\n".join(stanzas)) if stanzas else None

    def limit_repositories(self, adding: Collection[str], draft: Draft) -> list[str]:
        node, system = self.node, self.system
        repository, own = driver_repository(node, system), node.facts.own_files
        releases: dict[str, list[str]] = {}
        entry = self.entry_file(repository).path
        stays = entry in own and entry not in draft.needs.discard
        if (stays or entry in adding) and not has_own_entry(node, repository):
            releases[NVIDIA_TITLE] = [NVIDIA]
        # Without those that the site has since come to list itself.
        added = self.components_file(draft.needs.components if adding else ())
        if added:
            # Debian's suite goes by its codename, and Ubuntu's by its archive.
            origin = "o=Ubuntu,a" if node.facts.os.id == "ubuntu" else "o=Debian,n"
            sources = parse_sources({added.path: added.content})
            pairs = [(source.suite, name) for source in sources for name in source.components]
            names = "/".join(sorted({name for _, name in pairs}))
            title = f"the distribution's {names} section"
            releases[title] = [f"{origin}={suite},c={name}" for suite, name in pairs]
        if not releases:
            if SCOPE_PIN in own:
                draft.needs.discard.append(SCOPE_PIN)
                draft.change(
                    SCOPE_CHANGE, f"Delete {SCOPE_PIN}, whose repositories provision no longer adds"
                )
            return []

        family = system.family
        served = (*driver_scope(node), *family.distro.helpers, *family.from_components)
        found = {*node.facts.own_builds, *(node.dry_run.answer.own_builds if node.dry_run else ())}
        kept = sorted(name for name in found if not any(fnmatch(name, each) for each in served))
        ranks = ((" ".join(served), USUAL), (" ".join(kept), NEVER), ("*", LAST_RESORT))
        # GUARD protects another source's driver. A pin that names packages would outrank its `*`.
        guarded = GUARD in draft.needs.pins or GUARD.path in own.keys() - draft.needs.discard
        stanzas = (
            stanza(packages, f"release {release}", priority)
            for release in chain(*releases.values())
            for packages, priority in ranks
            if packages and not (guarded and (release, priority) == (NVIDIA, USUAL))
        )
        file = File(path=SCOPE_PIN, content=HEADER + "\n".join(stanzas))
        changed = add_pin(node, file, draft)
        unlimited = SCOPE_PIN not in own and (stays or (added and added.path in own))
        return list(releases) if unlimited or (changed and not adding) else []

    def guard_driver(self, needs: PackageRequest) -> None:
        if GUARD not in needs.pins:
            needs.pins.append(GUARD)

    def use_proxy(self, url: str, direct: Iterable[str], needs: PackageRequest) -> bool:
        routes = {"": url} | {f"::{host}": DIRECT for host in direct}
        lines = (
            f'Acquire::{scheme}::Proxy{host} "{way}";\n'
            for scheme in ("http", "https")
            for host, way in routes.items()
        )
        mode = "0600" if self.node.settings.proxy_login else "0644"
        files = self.node.lacking(File(path=APT_PROXY, content=HEADER + "".join(lines), mode=mode))
        needs.files += files
        return bool(files)

    def drop_old_proxy(self, draft: Draft) -> None:
        if APT_PROXY in self.node.facts.own_files and not self.node.settings.proxy:
            draft.needs.discard.append(APT_PROXY)
            draft.change("site-proxy-remove", f"Take the proxy from apt: delete {APT_PROXY}")

    def update_trust(self, has_authorities: bool, needs: PackageRequest) -> None:
        if "update-ca-certificates" in self.node.facts.programs:
            # Without --fresh, it would not rewrite its bundle for a certificate that only changed.
            needs.trust = ("update-ca-certificates", "--fresh")
        elif has_authorities:
            needs.install["ca-certificates"] = None  # which then runs it

    def hold(self, draft: Draft, name: str, packages: tuple[str, ...], *versions: str) -> bool:
        return add_pin(self.node, pin(name, " ".join(packages), *versions), draft)

    def hold_driver(self, version: str, package_version: str | None, draft: Draft) -> bool:
        return self.hold(draft, "driver", (PINNED,), *driver_patterns(version, package_version))

    def release(self, draft: Draft, name: str) -> bool:
        if self.is_held(name):
            draft.needs.discard.append(path_of(name))
        return self.is_held(name)

    def is_held(self, name: str) -> bool:
        return path_of(name) in self.node.facts.own_files

    def left_out_of_updates(self) -> tuple[str, ...]:
        """The packages of a toolkit that the settings name, and that is too old to be pinned."""
        node = self.node
        asked, toolkit = node.settings.toolkit_version, node.catalog.toolkit
        is_old = asked != "auto" and numbers(upstream(asked)) < numbers(toolkit.floor)
        return toolkit.packages if is_old else ()

    def move_with_driver(
        self, name: str, version: str, of_old_driver: bool, needs: PackageRequest
    ) -> None:
        offered = self.node.offered(name)
        if offered and of_old_driver and not any(satisfies(each, version) for each in offered):
            needs.remove.append(name)
        else:
            needs.install[name] = None

    def install(self, *names: str) -> Argv:
        return (*APT_GET, "install", *names)

    def commands(self, needs: PackageRequest) -> dict[str, Argv]:
        """The install comes first: an OS upgrade would move a driver to its new pin on its own."""
        node = self.node
        apt_get = (*APT_GET, f"--option=DPkg::Lock::Timeout={node.settings.package_lock_timeout}")
        found: dict[str, Argv] = {}
        if needs.install or needs.remove or finishes_dpkg(node):
            removed = {name: node.facts.version_of(name) for name in needs.remove}
            specs = (f"{name}={each}" if each else name for name, each in needs.install.items())
            found["install"] = (
                *apt_get,
                *_overwrite_options(removed, needs.install.values()),
                "install",
                "--allow-downgrades",
                *(["--fix-broken"] if finishes_dpkg(node) else []),
                *(["--reinstall"] if needs.reinstall else []),
                # An old driver's modprobe.d files would misdirect the new one.
                *(["--purge"] if needs.remove else []),
                *specs,
                *(f"{name}-" for name in dict.fromkeys(needs.remove)),
            )
        if needs.os_update:
            kept = (
                f"{name}={version}"
                for name in self.left_out_of_updates()
                if (version := needs.install.get(name, node.facts.version_of(name)))
            )
            found["upgrade"] = (*apt_get, "upgrade", "--allow-downgrades", *kept)
        return found

    def without_removals(self, argv: Argv) -> Argv:
        return (*argv, "--no-remove")

    def offline(self, argv: Argv, lists: str) -> Argv:
        """The options follow the second word, which marks our transactions in apt's history."""
        return (*argv[:2], *apt_options(lists), *argv[2:]) if argv[0] == APT_GET[0] else argv

    @property
    def is_stuck(self) -> bool:
        return finishes_dpkg(self.node)

    def finishing(self, step: PackagesStep, from_snapshots: bool = False) -> PackagesStep:
        download = FROM_STORE if from_snapshots else from_bundle.confined(self.node, DOWNLOAD)
        fields = {"finish_dpkg": True, "unpack_again": (*UNPACK_AGAIN, *download)}
        return step.model_copy(update=fields)

    def rollback_dry_run(self, restored: Differences, removed: Differences) -> dict[str, Argv]:
        # A driver's modprobe.d files must go with it, but an engine's purge can take its images.
        purges = all(NVIDIAS.match(name) or KERNELS.match(name) for name in removed)
        versions = {name: each.now for name, each in removed.items()}
        argv = (
            *APT_GET,
            *_overwrite_options(versions, (each.before for each in restored.values())),
            f"--option=DPkg::Lock::Timeout={self.node.settings.package_lock_timeout}",
            *APT_OFFLINE,
            "install",
            "--allow-downgrades",
            *(["--purge"] if purges else []),
            *(each.file for each in restored.values() if each.file),
            *(f"{name}-" for name in removed),
        )
        return {"install": argv} if restored or removed else {}


def _overwrite_options(removed: Mapping[str, str | None], installed: Iterable[str | None]) -> Argv:
    """Ubuntu's and NVIDIA's firmware packages of one driver share files, and declare no conflict.

    apt can unpack the one before it removes the other. Both arguments give package versions.
    """
    old = {upstream(v) for name, v in removed.items() if v and name.startswith("nvidia-firmware")}
    shared = old & {upstream(version) for version in installed if version}
    return ("--option=DPkg::Options::=--force-overwrite",) if shared else ()


def driver_patterns(version: str, package_version: str | None) -> list[str]:
    any_revision = f"{version}-*" if is_exact(version) else f"{version}.*"
    # The exact one first: another source may package the same driver under another revision.
    return list(filter(None, (package_version, any_revision)))


def _is_distribution(source: AptSource) -> bool:
    keyrings = ("/debian-archive", "/ubuntu-archive")
    return source.signed_by is None or any(name in source.signed_by for name in keyrings)


def _index(url: str, suite: str) -> str:
    """The URL of Release. Where that is missing, the probe tries InRelease."""
    folder = suite.strip("./") if suite.endswith("/") else f"dists/{suite}"
    return "/".join(filter(None, (url.rstrip("/"), folder, "Release")))


MANAGER = Apt
