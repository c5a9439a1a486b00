"""The resolver for Debian and Ubuntu."""

import contextlib
import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

from provisioner.builder import evidence
from provisioner.builder.apt_closure import Closure
from provisioner.builder.apt_index import Index, Record, write_index
from provisioner.builder.apt_keys import key_path as key_path
from provisioner.builder.apt_keys import published_keys, vendor_key
from provisioner.builder.apt_lists import Entry, Lists, Updater
from provisioner.builder.apt_root import LISTS, Machine, Root
from provisioner.builder.downloads import AT_ONCE, Wanted
from provisioner.builder.repo_map import ALIAS
from provisioner.builder.resolver import Besides, Foreign
from provisioner.builder.workshop import Workshop, require
from provisioner.bundle.blob import Blob
from provisioner.bundle.manifest import Origin, Package
from provisioner.errors import ParseError
from provisioner.node.rehearsal import MEASURE
from provisioner.planning.model import Question
from provisioner.planning.repositories import bare_url
from provisioner.survey.openpgp import single_keys
from provisioner.survey.packages import parse_sources
from provisioner.survey.raw import RawRehearsal
from provisioner.survey.rehearsal import Rehearsal, Simulation, parse_rehearsal, parse_simulation
from provisioner.survey.sections import Command
from provisioner.wording import listed

PINS = "etc/apt/preferences.d"
INSTALL = ("apt-get", "install")


class AptResolver:
    def __init__(self, foreign: Foreign, workshop: Workshop) -> None:
        require("apt-get")
        self.foreign, self.workshop = foreign, workshop
        folder = workshop.folder("apt")
        self._machine, self._architecture = Machine.read(folder), foreign.system.architecture.dpkg
        self._updater = Updater(workshop, self._architecture, self._machine)
        self._root = Root(folder, self._architecture, self._machine)
        self._keys = dict(foreign.keys)
        self._vendor_keys: dict[str, Command] = {}
        self._sources: dict[Entry, Lists] = {}
        self._evidence: dict[Path, evidence.Evidence] = {}

    def rehearse(self, question: Question) -> Rehearsal:
        self._lay_out(question)
        # The planner looks for a repository's URL in these lines.
        failures = "".join(
            f"E: {entry.url} {entry.suite}: {lists.failure}\n"
            for entry, lists in self._sources.items()
            if lists.failure
        )
        raw = RawRehearsal(
            keys={path: self._vendor_keys[url] for path, url in question.keys.items()},
            update=Command(stderr=failures),
            versions=self._root.run("apt-cache", "madison", "--", *question.query),
            simulations={name: self._measured(argv) for name, argv in question.commands.items()},
        )
        return parse_rehearsal(raw)

    def closure(
        self, question: Question, besides: Besides, origins: Mapping[str, Origin]
    ) -> dict[Package, Blob]:
        def solve(specs: Sequence[str], with_plan: bool) -> Simulation:
            argv = question.commands.get("install", INSTALL) if with_plan else INSTALL
            return parse_simulation(self._simulate((*argv, "--", *specs)))

        self._lay_out(question)
        index = Index(self._sources.items(), self._architecture)
        records = Closure(solve, index, _pins(question).values()).gather(besides)
        title = f"Packages for {self.foreign.system.release.title} on {self.foreign.machine}"
        wanted = [record.wanted(self._machine) for record in records]
        vendors = {bare_url(url): origin for url, origin in origins.items()}
        blobs = dict(zip(records, self.workshop.downloads.fetch_all(title, wanted), strict=True))
        packages: dict[Package, Blob] = {}
        for file in dict.fromkeys(record.file for record in records):
            own = [record for record in records if record.file == file]
            found, origin = self._evidence_for(own[0]), vendors.get(bare_url(own[0].url), "system")
            found.check(own[0].url, (blobs[record] for record in own))
            packages.update(record.package(blobs[record], origin, found) for record in own)
        return packages

    def _evidence_for(self, record: Record) -> evidence.Evidence:
        if record.file not in self._evidence:
            files = {f.name.rpartition("_")[2]: f for f in self._sources[record.entry].files}
            if "InRelease" in files:
                signed = evidence.detached(files["InRelease"].read_bytes())
            else:
                signed = files["Release"].read_bytes(), files["Release.gpg"].read_bytes()
            keys = [self._keys[each] for each in record.entry.keys if each in self._keys]
            index = record.file.read_bytes()
            self._evidence[record.file] = evidence.of_index(keys, *signed, index, self.workshop)
        return self._evidence[record.file]

    @staticmethod
    def index(packages: Mapping[Package, Blob], folder: Path) -> dict[str, Blob]:
        """The blobs must be those that `closure` gave, which carry their stanzas."""
        return write_index(packages, folder)

    def _simulate(self, argv: Sequence[str]) -> Command:
        return self._root.run(argv[0], "--simulate", *argv[1:])

    def _measured(self, argv: Sequence[str]) -> Command:
        result = self._simulate(argv)
        if not (result.ok and "\nInst " in result.stdout):
            return result
        sizes = self._root.run(argv[0], *MEASURE, *argv[1:]).stdout.partition("\n'")[0]
        return Command(stdout=result.stdout + sizes, stderr=result.stderr)

    def _lay_out(self, question: Question) -> None:
        root, entries = self._root, self._entries(question)
        root.clear(PINS)
        for name, text in _pins(question).items():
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

    def _entries(self, question: Question) -> list[Entry]:
        own = [each for each in self.foreign.sources if each.enabled and each.suite]
        keyrings = {key_path(source): source.keys for source in own}
        for path, url in question.keys.items():
            keyrings[path] = (*keyrings.get(path, ()), *self._fetch_key(url))
        entries = [Entry(s.url, s.suite or "", s.components, keyrings[key_path(s)]) for s in own]
        entries += [
            Entry(each.url, each.suite, each.components, keyrings.get(each.signed_by or "", ()))
            for each in parse_sources(question.files)
        ]
        return list(dict.fromkeys(entries))

    def _fetch_key(self, url: str) -> tuple[str, ...]:
        """Returns its fingerprints, which the planner checks."""
        if url not in self._vendor_keys:
            wanted = Wanted((url,), proxy=self._machine.proxy(url))
            self._vendor_keys[url] = vendor_key(self.workshop.downloads, wanted)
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
                self._warn_once((entry.url, lists.unverified), self._trouble(entry, lists))
        return sources

    def _absent(self, entry: Entry) -> list[str]:
        return [fingerprint for fingerprint in entry.keys if fingerprint not in self._keys]

    def _trouble(self, entry: Entry, lists: Lists) -> str:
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
        return (
            f"{start}, since the key that signs it is missing"
            + (f": {listed(signers, 'or')}. " if signers else ". ")
            + f"Of the node's keys for it, this machine lacks {listed(absent)}. " * bool(absent)
            + "`--key FILE` gives it."
        )

    def _warn_once(self, subject: Iterable[object], text: str) -> None:
        """In the whole build: targets share their mirrors."""
        digest = hashlib.sha256(repr(subject).encode()).hexdigest()
        with contextlib.suppress(FileExistsError):
            (self.workshop.scratch / f"apt-warned-{digest}").touch(exist_ok=False)
            self.workshop.reporter.warn(text)


def _pins(question: Question) -> dict[str, str]:
    paths = {PurePosixPath(path): text for path, text in question.files.items()}
    return {path.name: text for path, text in paths.items() if path.parent.match(PINS)}
