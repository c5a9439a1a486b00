"""The resolver for Debian and Ubuntu, and how it gets the keys of their sources."""

import contextlib
import hashlib
import io
import re
import subprocess
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from debian.arfile import ArError, ArFile
from debian.deb822 import Deb822

from provisioner.builder import trust
from provisioner.builder.apt_index import Index, Record, write_index
from provisioner.builder.apt_root import LISTS, Entry, Lists, Machine, Root, Updater
from provisioner.builder.context import BuildContext, ExtraPackages, TargetSystem, require
from provisioner.builder.downloads import AT_ONCE, DownloadFailed, Downloads, Wanted
from provisioner.builder.trust import key_path
from provisioner.bundle.manifest import ALIAS, Origin, Package
from provisioner.bundle.writer import Blob
from provisioner.errors import InputError, ParseError, Problem
from provisioner.node.packages.apt import MEASURE
from provisioner.node.packages.sandbox import MOST_KEY_BYTES
from provisioner.planning.model import DryRunRequest
from provisioner.planning.packages.repositories import bare_url
from provisioner.survey.dry_run import DryRunResult, Simulation, parse_dry_run, parse_simulation
from provisioner.survey.openpgp import Keyring, keyring_of, single_keys
from provisioner.survey.packages import parse_sources
from provisioner.survey.raw import RawDryRun
from provisioner.survey.sections import Command
from provisioner.versions import DRIVER_VERSION, newest, upstream
from provisioner.wording import listed

KEYRING_PACKAGES = ("debian-archive-keyring", "ubuntu-keyring")
UPPER_BOUNDS = ("=", "<<", "<=", "<")
Solve = Callable[[Sequence[str], bool], Simulation]
"""Simulates an install of the packages, along with the plan's or alone."""
PINS = "etc/apt/preferences.d"
INSTALL = ("apt-get", "install")


def vendor_key(downloads: Downloads, wanted: Wanted) -> Command:
    """Fetch a key, in the form that a node's dry run returns it."""
    try:
        with open(downloads.fetch(wanted).source, "rb") as file:
            data = file.read(MOST_KEY_BYTES)
        binary = data[:1] >= b"\x80"
        return Command(stdout=keyring_of(data).text if binary else data.decode("ascii", "replace"))
    except DownloadFailed as failure:
        return Command(status=1, stderr=failure.reason)
    except ParseError as failure:
        return Command(status=1, stderr=str(failure))


def published_keys(updater: Updater, entry: Entry) -> dict[str, Keyring]:
    """The keys in a mirror's keyring package. One is trusted only if its fingerprint is known."""
    if "main" not in entry.components:
        return {}
    main = replace(entry, components=("main",), keys=())
    index = Index([(main, updater.update(main, None))], updater.architecture)
    found: dict[str, Keyring] = {}
    for name in KEYRING_PACKAGES:
        records = {record.version: record for record in index.records(name)}
        if version := newest(records):
            with contextlib.suppress(InputError, ArError, OSError, tarfile.TarError):
                deb = updater.context.downloads.fetch(records[version].wanted(updater.machine))
                for content in _keyrings(deb.source, updater):
                    with contextlib.suppress(ParseError):
                        found = single_keys(content) | found
    return found


def _keyrings(deb: Path, updater: Updater) -> Iterator[bytes]:
    with open(deb, "rb") as file:
        members = ArFile(fileobj=file).getmembers()
        data = next((each for each in members if each.name.startswith("data.tar")), None)
        if data is None:
            return
        packed = updater.context.folder("keyring") / f"data{Path(data.name).suffix}"
        packed.write_bytes(data.read())
    # Ubuntu packs with zstd, which apt can read and Python cannot.
    helper = (str(updater.machine.helper), *updater.machine.options)
    plain = subprocess.run([*helper, "cat-file", packed], capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(plain)) as tar:
        for member in tar:
            is_keyring = member.isfile() and member.name.endswith((".gpg", ".pgp", ".asc"))
            if is_keyring and "removed" not in member.name and (content := tar.extractfile(member)):
                yield content.read()


class Closure:
    """All that an install needs on an empty system, and what it forces a node to upgrade."""

    def __init__(self, solve: Solve, index: Index, pins: Iterable[str]) -> None:
        self._solve, self._index = solve, index
        self._pins = [
            (stanza.get("Package", "").split(), stanza["Pin"].removeprefix("version "))
            for text in pins
            for stanza in Deb822.iter_paragraphs(text.splitlines(), use_apt_pkg=False)
            if stanza.get("Pin", "").startswith("version ")
        ]
        self._found: dict[tuple[str, str], Record] = {}

    def gather(self, extra: ExtraPackages) -> list[Record]:
        planned = self._solve((), True)
        if planned.failure:
            raise InputError(_impossible("the planned packages", planned.failure))
        self._add(planned)
        if refused := self._take(self._lacking(extra.names)):
            raise InputError(*(_impossible(name, why) for name, why in refused.items()))
        self._take_if_offered(self._lacking(extra.if_offered))
        waiting = {name: self._index.records(name) for name in extra.tied}
        while dragged := self._dragged(waiting):
            self._take_if_offered(list(dragged.values()))
            waiting = {name: records for name, records in waiting.items() if name not in dragged}
        return [self._found[key] for key in sorted(self._found)]

    def _lacking(self, specs: Iterable[str]) -> list[str]:
        had = {spec for name, version in self._found for spec in (name, f"{name}={version}")}
        return [spec for spec in dict.fromkeys(specs) if spec not in had]

    def _add(self, simulation: Simulation) -> None:
        for key in simulation.installs.items() - self._found.keys():
            self._found[key] = self._index.record(*key)

    def _take_if_offered(self, specs: Sequence[str]) -> None:
        self._take([spec for spec in specs if self._is_offered(spec)])

    def _take(self, specs: Sequence[str]) -> dict[str, str]:
        """Add the packages, and return why any cannot be installed.

        It tries them together, then in halves, and at last singly without the plan's packages.
        """
        if not specs:
            return {}
        simulation = self._solve(specs, True)
        if simulation.failure and len(specs) > 1:
            half = len(specs) // 2
            return self._take(specs[:half]) | self._take(specs[half:])
        if simulation.failure:
            simulation = self._solve(specs, False)
        if simulation.failure:
            return {specs[0]: simulation.failure}
        self._add(simulation)
        return {}

    def _is_offered(self, spec: str) -> bool:
        name, _, version = spec.partition("=")
        versions = [each.version for each in self._index.records(name)]
        versions = [each for each in versions if version in ("", each)]
        pins = [(names, v) for names, v in self._pins if any(fnmatchcase(name, n) for n in names)]
        # The driver's pin also covers packages that have versions of their own.
        bound = any(name in names for names, _ in pins) or any(map(_is_drivers, versions))
        if pins and bound:
            return any(fnmatchcase(each, pattern) for each in versions for _, pattern in pins)
        return bool(versions)

    def _dragged(self, waiting: dict[str, list[Record]]) -> dict[str, str]:
        """By name, the spec of each waiting package that must be upgraded with those found."""
        found = self._found.values()
        names = {each.name for each in found}
        provided = names | {name for each in found for name, _ in each.related("Provides")}
        sources = {each.source for each in found}
        families = {name for name, _ in sources}
        broken = {
            name
            for each in found
            for name, comparison in each.related("Breaks", "Conflicts")
            if comparison in UPPER_BOUNDS
        }

        def is_bound(record: Record) -> bool:
            return record.source[0] in families or any(
                name in provided and comparison in UPPER_BOUNDS
                for name, comparison in record.related("Depends", "Pre-Depends")
            )

        return {
            name: next((f"{name}={r.version}" for r in records if r.source in sources), name)
            for name, records in waiting.items()
            if name not in names and (name in broken or any(map(is_bound, records)))
        }


def _is_drivers(version: str) -> bool:
    return bool(re.fullmatch(DRIVER_VERSION, upstream(version)))


def _impossible(what: str, failure: str) -> Problem:
    return Problem(
        f"apt cannot install {what} from the node's repositories: {failure}",
        "Name a mirror that has all of it with --repo-map.",
    )


class AptResolver:
    index = staticmethod(write_index)

    def __init__(self, target: TargetSystem, context: BuildContext) -> None:
        self.check_tools()
        self.target, self.context = target, context
        folder = context.folder("apt")
        self._machine, self._architecture = Machine.read(folder), target.system.architecture.dpkg
        self._updater = Updater(context, self._architecture, self._machine)
        self._root = Root(folder, self._architecture, self._machine)
        self._keys = dict(target.keys)
        self._vendor_keys: dict[str, Command] = {}
        self._sources: dict[Entry, Lists] = {}
        self._evidence: dict[Path, trust.Evidence] = {}

    @staticmethod
    def check_tools() -> None:
        require("apt-get")

    def dry_run(self, request: DryRunRequest) -> DryRunResult:
        self._configure(request)
        # The planner looks for a repository's URL in these lines.
        failures = "".join(
            f"E: {entry.url} {entry.suite}: {lists.failure}\n"
            for entry, lists in self._sources.items()
            if lists.failure
        )
        raw = RawDryRun(
            keys={path: self._vendor_keys[url] for path, url in request.keys.items()},
            update=Command(stderr=failures),
            versions=self._root.run("apt-cache", "madison", "--", *request.query),
            simulations={name: self._measured(argv) for name, argv in request.commands.items()},
        )
        return parse_dry_run(raw, "apt")

    def closure(
        self, request: DryRunRequest, extra: ExtraPackages, origins: Mapping[str, Origin]
    ) -> dict[Package, Blob]:
        def solve(specs: Sequence[str], with_plan: bool) -> Simulation:
            argv = request.commands.get("install", INSTALL) if with_plan else INSTALL
            return parse_simulation(self._simulate((*argv, "--", *specs)))

        self._configure(request)
        index = Index(self._sources.items(), self._architecture)
        records = Closure(solve, index, _pins(request).values()).gather(extra)
        title = f"Packages for {self.target.system.release.title} on {self.target.machine}"
        wanted = [record.wanted(self._machine) for record in records]
        vendors = {bare_url(url): origin for url, origin in origins.items()}
        blobs = dict(zip(records, self.context.downloads.fetch_all(title, wanted), strict=True))
        packages: dict[Package, Blob] = {}
        for file in dict.fromkeys(record.file for record in records):
            own = [record for record in records if record.file == file]
            found, origin = self._evidence_for(own[0]), vendors.get(bare_url(own[0].url), "system")
            found.check(own[0].url, (blobs[record] for record in own))
            packages.update(record.package(blobs[record], origin, found) for record in own)
        return packages

    def _evidence_for(self, record: Record) -> trust.Evidence:
        if record.file not in self._evidence:
            files = {f.name.rpartition("_")[2]: f for f in self._sources[record.entry].files}
            if "InRelease" in files:
                signed = trust.detached(files["InRelease"].read_bytes())
            else:
                signed = files["Release"].read_bytes(), files["Release.gpg"].read_bytes()
            keys = [self._keys[each] for each in record.entry.keys if each in self._keys]
            index = record.file.read_bytes()
            self._evidence[record.file] = trust.of_index(keys, *signed, index, self.context)
        return self._evidence[record.file]

    def _simulate(self, argv: Sequence[str]) -> Command:
        return self._root.run(argv[0], "--simulate", *argv[1:])

    def _measured(self, argv: Sequence[str]) -> Command:
        result = self._simulate(argv)
        if not (result.ok and "\nInst " in result.stdout):
            return result
        sizes = self._root.run(argv[0], *MEASURE, *argv[1:]).stdout.partition("\n'")[0]
        return Command(stdout=result.stdout + sizes, stderr=result.stderr)

    def _configure(self, request: DryRunRequest) -> None:
        root, entries = self._root, self._entries(request)
        root.clear(PINS)
        for name, text in _pins(request).items():
            root.write(f"{PINS}/{name}", text)
        if entries == list(self._sources):
            return
        self._sources = self._update(entries)
        root.clear(LISTS)
        root.clear("cache")
        usable = {entry: lists for entry, lists in self._sources.items() if not lists.failure}
        for name, file in {f.name: f for lists in usable.values() for f in lists.files}.items():
            (root.lists / name).symlink_to(file.absolute())
        root.write("etc/apt/sources.list.d/all.sources", "\n".join(e.stanza for e in usable))

    def _entries(self, request: DryRunRequest) -> list[Entry]:
        own = [each for each in self.target.sources if each.enabled and each.suite]
        keyrings = {key_path(source): source.keys for source in own}
        for path, url in request.keys.items():
            keyrings[path] = (*keyrings.get(path, ()), *self._fetch_key(url))
        entries = [Entry(s.url, s.suite or "", s.components, keyrings[key_path(s)]) for s in own]
        entries += [
            Entry(each.url, each.suite, each.components, keyrings.get(each.signed_by or "", ()))
            for each in parse_sources(request.files)
        ]
        return list(dict.fromkeys(entries))

    def _fetch_key(self, url: str) -> tuple[str, ...]:
        """Returns its fingerprints, which the planner checks."""
        if url not in self._vendor_keys:
            wanted = Wanted((url,), proxy=self._machine.proxy(url))
            self._vendor_keys[url] = vendor_key(self.context.downloads, wanted)
        with contextlib.suppress(ParseError):
            keys = single_keys(self._vendor_keys[url].stdout.encode())
            self._keys |= keys
            return tuple(keys)
        return ()

    def _update(self, entries: Sequence[Entry]) -> dict[Entry, Lists]:
        def update_all() -> dict[Entry, Lists]:
            with ThreadPoolExecutor(AT_ONCE) as pool:
                each = pool.map(lambda entry: self._updater.update(entry, self._keys), entries)
                return dict(zip(entries, each, strict=True))

        unverified = [entry for entry, lists in update_all().items() if lists.unverified]
        for entry in unverified:
            if self._absent(entry):
                self._keys = published_keys(self._updater, entry) | self._keys
        sources = update_all()
        for entry, lists in sources.items():
            if lists.failure:
                self._warn_once((entry.url, lists.unverified), self._warning(entry, lists))
        return sources

    def _absent(self, entry: Entry) -> list[str]:
        return [fingerprint for fingerprint in entry.keys if fingerprint not in self._keys]

    def _warning(self, entry: Entry, lists: Lists) -> str:
        start = f"{entry.url} {entry.suite} is left out"
        if not lists.unverified:
            name = re.sub(f"^{ALIAS}", "", entry.url.rstrip("/"))
            fix = f"Name a mirror of it with `--repo-map {name}=URL`."
            return f"{start}, since it cannot be read: {lists.failure.rstrip('.')}. {fix}"
        signers = re.findall(r"(?:NO_PUBKEY|Missing key) ([0-9A-F]+)", lists.failure)
        # Given no key at all, apt 3 does not say who signed.
        if not (signers or "no keyring is specified" in lists.failure):
            fix = "Name a mirror with a good signature with --repo-map."
            return f"{start}, since it cannot be verified: {lists.failure.rstrip('.')}. {fix}"
        absent = self._absent(entry)
        which = f": {listed(signers, 'or')}" if signers else ""
        lacks = (
            f" Of the node's keys for it, this machine lacks {listed(absent)}." if absent else ""
        )
        cause = f"{start}, since the key that signs it is missing{which}."
        return f"{cause}{lacks} `--key FILE` gives it."

    def _warn_once(self, subject: Iterable[object], text: str) -> None:
        """Warn once in the whole build, since targets share their mirrors."""
        digest = hashlib.sha256(repr(subject).encode()).hexdigest()
        with contextlib.suppress(FileExistsError):
            (self.context.scratch / f"apt-warned-{digest}").touch(exist_ok=False)
            self.context.reporter.warn(text)


def _pins(request: DryRunRequest) -> dict[str, str]:
    paths = {PurePosixPath(path): text for path, text in request.files.items()}
    return {path.name: text for path, text in paths.items() if path.parent.match(PINS)}


RESOLVER = AptResolver
