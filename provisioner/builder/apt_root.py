"""This machine's apt, in a folder that stands for another system's root."""

import hashlib
import os
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from provisioner.builder.context import BuildContext, run
from provisioner.builder.downloads import locked, login_for, mark_used
from provisioner.catalog import load_catalog
from provisioner.node.system import matches, read
from provisioner.survey.entries import SCHEMES
from provisioner.survey.openpgp import Keyring
from provisioner.survey.packages import sources_entry
from provisioner.survey.sections import Command
from provisioner.wording import excerpt

LISTS = "state/lists"
FOLDERS = (
    "etc/apt/preferences.d",
    "etc/apt/trusted.gpg.d",
    "etc/apt/sources.list.d",
    f"{LISTS}/partial",
    "cache/archives/partial",
)
# apt reads this first, and so learns not to read the machine's own configuration.
CONFIG = """
Dir::Etc::parts "/dev/null";
Dir::Etc::main "/dev/null";
Dir::Etc "etc/apt";
Dir::State "state";
Dir::Cache "cache";
Dir::Cache::srcpkgcache "";
Dir::Log "state";
Dir::Bin::dpkg "false";
APT::System "Debian dpkg interface";
APT::Sandbox::User "root";
APT::Install-Recommends "false";
APT::Immediate-Configure "false";
APT::Cmd::Pattern-Only "true";
APT::Get::Always-Include-Phased-Updates "true";
Acquire::Languages "none";
Acquire::Retries "1";
Acquire::Retries::Delay "false";
Acquire::http::Timeout "15";
Acquire::https::Timeout "15";
"""
# Options taken from this machine's apt: how it reaches a mirror, and which dates it checks.
INHERITED = (
    "acquire::http::proxy",
    "acquire::https::proxy",
    "acquire::https::cainfo",
    "acquire::check-date",
    "acquire::check-valid-until",
)
DEFAULT_POLICY = "/usr/share/apt/default-sequoia.config"
OWN_POLICIES = (
    "/etc/crypto-policies/back-ends/*sequoia.config",
    "/var/lib/crypto-config/profiles/current/*sequoia.config",
)
UPDATE = ("--quiet", "--allow-releaseinfo-change", "--option=pkgCacheFile::Generate=false")
# A mirror that cannot be reached is only a warning to apt, with exit status 0.
FAILURE = re.compile(r"^(?:E: |W: (?=Failed to fetch|Some index))", re.MULTILINE)
UNVERIFIED = re.compile(r"GPG error|signature verification|is not signed|is no longer signed")


@dataclass(frozen=True)
class Machine:
    """What is taken from the configuration of this machine's apt."""

    settings: Mapping[str, str]
    helper: Path
    options: tuple[str, ...]
    """They name tables of architectures, without which apt does not start. dpkg has the usual."""

    @classmethod
    def read(cls, folder: Path) -> "Machine":
        cpus = (
            f"{each.dpkg} {name}" for name, each in load_catalog().systems.architectures.items()
        )
        tables = {"cputable": "\n".join(cpus), "tupletable": "base-gnu-linux-<cpu> <cpu>"}
        for name, text in tables.items():
            (folder / name).write_text(text + "\n", encoding="utf-8")
        options = tuple(f"--option=Dir::dpkg::{name}={folder.absolute() / name}" for name in tables)
        # Not through `run`, which would take the password out of a proxy's URL.
        argv = ["apt-config", *options, "dump", "--format", "%f %v%n"]
        dump = subprocess.run(argv, capture_output=True, text=True, errors="replace").stdout
        pairs = (line.partition(" ") for line in dump.splitlines())
        found = {name.lower(): value for name, _, value in pairs if value}
        settings = {name: value for name, value in found.items() if name.startswith(INHERITED)}
        if "SSL_CERT_FILE" in os.environ:
            settings.setdefault("acquire::https::cainfo", os.environ["SSL_CERT_FILE"])
        methods = Path(found.get("dir::bin::methods", "/usr/lib/apt/methods"))
        return cls(settings, methods.parent / "apt-helper", options)

    def proxy(self, url: str) -> str | None:
        """The one that apt is set to use: empty for none, None where the environment decides."""
        parts = urllib.parse.urlsplit(url)
        names = (
            f"acquire::{scheme}::proxy{host}"
            for host in (f"::{parts.hostname}", "")
            for scheme in (parts.scheme, "http")
        )
        proxy = next((self.settings[name] for name in names if name in self.settings), None)
        return "" if proxy == "DIRECT" else proxy


class Root:
    """An apt root with nothing installed, and only the sources, keys and pins that it is given."""

    def __init__(self, folder: Path, architecture: str, machine: Machine) -> None:
        self.folder = folder.absolute()
        self._options = machine.options
        self.lists = self.folder / LISTS
        for name in FOLDERS:
            (folder / name).mkdir(parents=True, exist_ok=True)
        settings = {
            **machine.settings,
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
        }
        self._environment = {"APT_CONFIG": str(self.folder / "apt.conf")}
        if policy := _key_policy():
            self.write("policy", policy)
            self._environment["APT_SEQUOIA_CRYPTO_POLICY"] = str(self.folder / "policy")
        self.write("status", "")
        self.write("apt.conf", CONFIG + "".join(f'{k} "{v}";\n' for k, v in settings.items()))

    def write(self, path: str, text: str) -> None:
        (self.folder / path).touch(0o600)
        (self.folder / path).write_text(text, encoding="utf-8")

    def clear(self, path: str) -> None:
        for file in (self.folder / path).iterdir():
            if not file.is_dir():
                file.unlink()

    def run(self, program: str, *arguments: str) -> Command:
        folders = {"Dir": self.folder, "Dir::State::status": self.folder / "status"}
        options = (f"--option={name}={path}" for name, path in folders.items())
        # apt does not read HTTPS_PROXY in capitals, as the downloads do.
        proxies = {f"{scheme}_proxy": url for scheme, url in urllib.request.getproxies().items()}
        return run([program, *self._options, *options, *arguments], proxies | self._environment)


def _key_policy() -> str | None:
    """apt 3's own, but letting a key certify itself with SHA-1, as the nodes' gpgv does.

    NVIDIA's key for Ubuntu 22.04, 24.04 and Debian 12 does that. An index that is signed with
    SHA-1 is still refused, and a policy that was chosen for this machine stands.
    """
    chosen = {"APT_SEQUOIA_CRYPTO_POLICY", "SEQUOIA_CRYPTO_POLICY"} & set(os.environ)
    default = None if chosen or matches(*OWN_POLICIES) else read(DEFAULT_POLICY)
    return default and re.sub(r"(?m)^(sha1\.second_preimage_resistance).*", r'\1="always"', default)


def _with_login(url: str) -> str:
    """The URL with its host's login from ~/.netrc. apt's own netrc cannot hold every password."""
    parts = urllib.parse.urlsplit(url)
    login = ":".join(urllib.parse.quote(each, safe="") for each in login_for(url) or ())
    place = parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=f"{login}@{place}").geturl() if login else url


@dataclass(frozen=True)
class Entry:
    url: str
    suite: str
    components: tuple[str, ...]
    keys: tuple[str, ...]
    """The fingerprints of the only keys that may sign it."""

    @property
    def stanza(self) -> str:
        return sources_entry(self.url, self.suite, self.components)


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
    context: BuildContext
    architecture: str
    machine: Machine

    def update(self, entry: Entry, keys: Mapping[str, Keyring] | None) -> Lists:
        """Update one source's lists, once in a build. With None for `keys`, it is unverified."""
        trusted = None if keys is None else [keys[each] for each in entry.keys if each in keys]
        name = hashlib.sha256(repr((entry, self.architecture, trusted)).encode()).hexdigest()[:32]
        folder = self.context.scratch / f"apt-{name}"
        # apt only links to local lists, and would not check them again at the next build.
        cache = folder / "own" if entry.url.startswith("file:") else self.context.cache / "apt"
        (cache / name / "partial").mkdir(parents=True, exist_ok=True)
        with locked(cache / f"{name}.lock"):
            mark_used(cache / name, cache / f"{name}.lock")
            if not (folder / "outcome").exists():
                root = Root(folder, self.architecture, self.machine)
                root.write("outcome", _fetch(root, entry, trusted, (cache / name).absolute()))
        files = sorted(file for file in (folder / LISTS).iterdir() if file.is_file())
        return Lists(tuple(files), (folder / "outcome").read_text(encoding="utf-8"))


def _fetch(root: Root, entry: Entry, keys: list[Keyring] | None, lists: Path) -> str:
    """Returns why it failed, if it did."""
    if not entry.url.startswith(SCHEMES):
        return "it is not an http, https or file URL"
    text = sources_entry(_with_login(entry.url), entry.suite, entry.components)
    root.write(
        "etc/apt/sources.list.d/only.sources", text + ("Trusted: yes\n" if keys is None else "")
    )
    for key in keys or ():
        root.write(f"etc/apt/trusted.gpg.d/{key.fingerprints[0]}.asc", key.text)
    update = root.run("apt-get", *UPDATE, f"--option=Dir::State::lists={lists}", "update")
    if not update.ok or FAILURE.search(update.stderr):
        return _complaint(update.stderr) or update.complaint
    for file in lists.iterdir():
        if file.name.endswith(("Release", "Release.gpg", "_Packages")):
            shutil.copyfile(file, root.lists / file.name)
    return ""


def _complaint(stderr: str) -> str:
    lines = re.findall(r"^[EW]: (?!Some index)(.*)", stderr, re.MULTILINE)
    return excerpt(next(filter(UNVERIFIED.search, lines), "\n".join(lines)), lines=1)
