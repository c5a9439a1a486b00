"""Small signed rpm repositories, and a resolver that reads them."""

import contextlib
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from provisioner.builder.context import BuildContext, TargetSystem
from provisioner.builder.dnf import DnfResolver
from provisioner.builder.downloads import Downloads
from provisioner.builder.urls import RepoMap
from provisioner.bundle.progress import Reporter
from provisioner.catalog import load_catalog
from provisioner.planning.model import DryRunRequest, System
from provisioner.planning.packages.dnf import DNF, ERASE
from provisioner.survey.openpgp import parse_keyring

SPEC = """%global __spec_install_post %{{nil}}
%global debug_package %{{nil}}
Name: {source}
Version: {version}
Release: 1
Summary: a source
License: MIT
Vendor: Example
AutoReqProv: no
%description
%install
mkdir -p {staged} && cp -a {staged}/. %{{buildroot}}
"""


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Signer:
    def __init__(self, home, name):
        self.home, self.user = home, f"{name}@vendor.example"
        self._gpg("--passphrase=", "--quick-generate-key", self.user, "rsa2048", "sign", "never")
        self.key = parse_keyring(self._gpg("--armor", "--export", self.user))
        (self.fingerprint,) = self.key.fingerprints

    def _gpg(self, *arguments):
        return run("gpg", "--homedir", self.home, "--batch", *arguments)

    def sign(self, *packages):
        macros = (
            f"_gpg_path {self.home}",
            f"_gpg_name {self.user}",
            f"__gpg {shutil.which('gpg')}",
        )
        defined = (f"--define={each}" for each in macros)
        run("rpmsign", f"--dbpath={self.home}/db", *defined, "--addsign", *packages)

    def sign_index(self, folder):
        index = folder / "repodata/repomd.xml"
        self._gpg("--yes", "--armor", "--local-user", self.user, "--detach-sign", index)


@contextlib.contextmanager
def signers(*names):
    with tempfile.TemporaryDirectory() as home:
        try:
            yield [Signer(home, name) for name in names]
        finally:
            run("gpgconf", "--homedir", home, "--kill", "gpg-agent")


def build(folder, source, version, packages, files=None, machine="noarch"):
    """`packages` has the lines of each one's preamble. The first of them gets the files."""
    with tempfile.TemporaryDirectory() as top:
        spec = SPEC.format(source=f"{source}-source", version=version, staged=f"{top}/staged")
        listing = "\n".join(files or ())
        for path, content in (files or {}).items():
            Path(f"{top}/staged{path}").parent.mkdir(parents=True, exist_ok=True)
            Path(f"{top}/staged{path}").write_text(content)
        for name, lines in packages.items():
            spec += (
                f"%package -n {name}\nSummary: a test\n{lines}\n%description -n {name}\nProse.\n"
            )
            spec, listing = f"{spec}%files -n {name}\n{listing}\n", ""
        Path(top, "spec").write_text(spec)
        names = "_rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm"
        places = (f"_topdir {top}", f"_dbpath {top}/db", f"_rpmdir {folder}")
        macros = (f"--define={each}" for each in (*places, names))
        run("rpmbuild", "--quiet", "-bb", f"--target={machine}-linux", *macros, f"{top}/spec")


def publish(folder, signer=None):
    if signer:
        signer.sign(*folder.glob("*.rpm"))
    run("createrepo_c", "--quiet", "--no-database", folder)
    return folder.as_uri()


def distribution(folder, version):
    """The knots that real EL has. A node has version 1, and the repository version 2."""
    exactly = f"Requires: libc = {version}-1"
    libc = {
        "libc": "Provides: abi = 7",
        "libc-devel": exactly,
        "libc-english": exactly,
        "libc-welsh": exactly,
    }
    build(folder, "libc", version, libc)
    build(folder, "spy", version, {"spy": f"{exactly}\nRequires: spy-data"})
    build(folder, "data", version, {"spy-data": ""})
    build(folder, "macros", version, {"macros": "Requires: (annotator if compiler)"})
    build(
        folder, "policy", version, {"policy": "", "policy-strict": f"Requires: policy = {version}"}
    )
    build(
        folder,
        "editor",
        version,
        {"editor": "Requires: abi = 7", "editor-help": f"Requires: editor = {version}"},
    )
    build(folder, "boot", version, {"boot": ""})
    if version == "2":
        needs = "libc-devel, (compiler-policy if policy), (policy >= 2 if policy-strict)"
        compiler = f"Epoch: 3\nRequires: {needs}\nRecommends: editor\nConflicts: boot < 2"
        build(folder, "compiler", version, {"compiler": compiler, "compiler-policy": ""})
        build(folder, "annotator", version, {"annotator": ""})


class Listener(Reporter):
    def __init__(self):
        self.warnings = []

    def warn(self, text):
        self.warnings.append(text)


def context(folder, *repo_map):
    """Each is a new build, with the cache of the earlier ones in that folder."""
    reporter = Listener()
    downloads = Downloads(folder / "cache/files", reporter, pauses=())
    scratch = Path(tempfile.mkdtemp(dir=folder))
    return BuildContext(scratch, folder / "cache", downloads, RepoMap.parse(repo_map), reporter)


def resolver(context, sources, keys=(), version="9.5", machine="x86_64", streams=()):
    systems = load_catalog().systems
    release, architecture = systems.release("rocky", version), systems.architectures[machine]
    system = System(release, systems.families["el"], architecture)
    at_hand = {key.fingerprints[0]: key for key in keys}
    target = TargetSystem("rocky", version, machine, system, tuple(sources), at_hand, streams)
    return DnfResolver(target, context)


def question(*specs, options=(), prepare=None, **more):
    commands = {"prepare": (*DNF, "install", prepare)} if prepare else {}
    commands["install"] = (*DNF, *options, "install", ERASE, *specs)
    return DryRunRequest(**{"keys": {}, "files": {}, "query": (), "commands": commands} | more)


def names(packages):
    return {package.name for package in packages}


def lay_out(packages, folder):
    """As a node gets them."""
    DnfResolver.index(packages, folder)
    for package, blob in packages.items():
        shutil.copy(blob.source, folder / package.file)
    return folder


def dnf_would_install(root, repository, *specs):
    """By name, the versions that `dnf install` takes from that repository alone. Needs root."""
    options = ("install_weak_deps=0", "reposdir=/nonexistent", "bundle.module_hotfixes=1")
    done = subprocess.run(
        [
            *("dnf", "--noplugins", f"--installroot={root}", "--releasever=9", "--verbose"),
            *("--refresh", "--assumeno", "--nogpgcheck", f"--repofrompath=bundle,{repository}"),
            *(f"--setopt={each}" for each in options),
            *("install", *specs),
        ],
        capture_output=True,
        text=True,
    )
    return dict(re.findall(r"> Package (\S+)\.\w+ (\S+) will be (?:installed|an up)", done.stdout))
