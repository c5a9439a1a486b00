"""One source's package lists, fetched by an apt that knows no other source and no other key."""

import hashlib
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from provisioner.builder.apt_root import LISTS, Machine, Root, stanza, with_login
from provisioner.builder.cache import mark_used
from provisioner.builder.downloads import locked
from provisioner.builder.workshop import Workshop
from provisioner.survey.openpgp import Keyring
from provisioner.wording import excerpt

SCHEMES = ("http://", "https://", "file:/")
UPDATE = ("--quiet", "--allow-releaseinfo-change", "--option=pkgCacheFile::Generate=false")
# A mirror that cannot be reached is only a warning to apt, with exit status 0.
TROUBLE = re.compile(r"^(?:E: |W: (?=Failed to fetch|Some index))", re.MULTILINE)
UNVERIFIED = re.compile(r"GPG error|signature verification|is not signed|is no longer signed")


@dataclass(frozen=True)
class Entry:
    url: str
    suite: str
    components: tuple[str, ...]
    keys: tuple[str, ...]
    """The fingerprints of the only keys that may sign it."""

    @property
    def stanza(self) -> str:
        return stanza(self.url, self.suite, self.components)


@dataclass(frozen=True)
class Lists:
    files: tuple[Path, ...]
    """Empty where it failed: what an earlier build fetched is not used."""
    failure: str

    @property
    def unverified(self) -> bool:
        return bool(UNVERIFIED.search(self.failure))


@dataclass(frozen=True)
class Updater:
    workshop: Workshop
    architecture: str
    machine: Machine

    def update(self, entry: Entry, keys: Mapping[str, Keyring] | None) -> Lists:
        """Once in a build, whichever resolver asks. With None for keys, nothing is verified."""
        trusted = None if keys is None else [keys[each] for each in entry.keys if each in keys]
        name = hashlib.sha256(repr((entry, self.architecture, trusted)).encode()).hexdigest()[:32]
        folder = self.workshop.scratch / f"apt-{name}"
        # apt only links to local lists, and would not check them again at the next build.
        cache = folder / "own" if entry.url.startswith("file:") else self.workshop.cache / "apt"
        (cache / name / "partial").mkdir(parents=True, exist_ok=True)
        with locked(cache / f"{name}.lock"):
            mark_used(cache / name, cache / f"{name}.lock")
            if not (folder / "outcome").exists():
                root = Root(folder, self.architecture, self.machine)
                root.write("outcome", _fetch(root, entry, trusted, (cache / name).absolute()))
        files = sorted(file for file in (folder / LISTS).iterdir() if file.is_file())
        return Lists(tuple(files), (folder / "outcome").read_text(encoding="utf-8"))


def _fetch(root: Root, entry: Entry, keys: list[Keyring] | None, kept: Path) -> str:
    """Returns why it failed, if it did."""
    if not entry.url.startswith(SCHEMES):
        return "it is not an http, https or file URL"
    text = stanza(with_login(entry.url), entry.suite, entry.components)
    root.write("etc/apt/sources.list.d/only.sources", text + "Trusted: yes\n" * (keys is None))
    for key in keys or ():
        root.write(f"etc/apt/trusted.gpg.d/{key.fingerprints[0]}.asc", key.text)
    update = root.run("apt-get", *UPDATE, f"--option=Dir::State::lists={kept}", "update")
    if not update.ok or TROUBLE.search(update.stderr):
        return _complaint(update.stderr) or update.complaint
    for file in kept.iterdir():
        if file.name.endswith(("Release", "Release.gpg", "_Packages")):
            shutil.copyfile(file, root.lists / file.name)
    return ""


def _complaint(stderr: str) -> str:
    lines = re.findall(r"^[EW]: (?!Some index)(.*)", stderr, re.MULTILINE)
    return excerpt(next(filter(UNVERIFIED.search, lines), "\n".join(lines)), lines=1)
