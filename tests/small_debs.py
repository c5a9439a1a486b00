"""Small signed apt repositories, and a resolver that reads them."""

import hashlib
from email.utils import formatdate

from provisioner.builder.apt import AptResolver
from provisioner.builder.context import TargetSystem
from provisioner.catalog import load_catalog
from provisioner.planning.model import DryRunRequest, System
from provisioner.planning.packages.apt import APT_GET
from provisioner.survey.origins import Source
from tests.lab.debs import Package
from tests.small_rpms import run


def deb(name, version="1", architecture="amd64", content=None, **fields):
    """Its stanza's fields, and its file."""
    stanza = {"Package": name, "Version": version, "Architecture": architecture}
    stanza |= {"Maintainer": "Example <packages@vendor.example>", "Description": name}
    stanza |= {key.replace("_", "-"): value for key, value in fields.items()}
    return stanza, content or Package(name, version, architecture).build()


def text_of(stanza):
    return "".join(f"{key}: {value}\n" for key, value in stanza.items())


def publish(top, signer, debs, suite="trixie", components=("main",), checksum="SHA256"):
    """With the suite /, it is flat. Every package is in the last component."""
    stanzas = []
    (top / "pool").mkdir(parents=True, exist_ok=True)
    for stanza, content in debs:
        path = "pool/{Package}_{Version}_{Architecture}.deb".format(**stanza)
        (top / path).write_bytes(content)
        digest = hashlib.new(checksum.removesuffix("sum"), content).hexdigest()
        stanzas.append(text_of(stanza | {"Filename": path, "Size": len(content), checksum: digest}))
    index = "\n".join(stanzas).encode()
    folder, indexes = top, {"Packages": index}
    if suite != "/":
        folder = top / "dists" / suite
        indexes = {
            f"{component}/binary-{architecture}/Packages": index * (component == components[-1])
            for component in components
            for architecture in ("amd64", "arm64")
        }
    release = (
        f"Codename: {suite}\n" * (suite != "/") + f"Date: {formatdate(usegmt=True)}\nSHA256:\n"
    )
    for path, content in indexes.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
        release += f" {hashlib.sha256(content).hexdigest()} {len(content)} {path}\n"
    (folder / "Release").write_text(release)
    if signer:
        sign(folder, signer)


def gpg(signer, *arguments):
    return run("gpg", "--homedir", signer.home, "--batch", "--yes", *arguments)


def sign(folder, signer, *options):
    signing = ("--output", folder / "InRelease", "--clearsign", folder / "Release")
    gpg(signer, *options, "--local-user", signer.user, *signing)


def source(url, *signers, suite="trixie"):
    keys = [each.fingerprint for each in signers]
    return Source(url=url, suite=suite, components=["main"] * (suite != "/"), keys=keys)


def resolver(context, sources, keys=(), machine="x86_64"):
    systems = load_catalog().systems
    release, architecture = systems.release("debian", "13"), systems.architectures[machine]
    system = System(release, systems.families["debian"], architecture)
    at_hand = {key.fingerprints[0]: key for key in keys}
    return AptResolver(
        TargetSystem("debian", "13", machine, system, tuple(sources), at_hand), context
    )


def question(*specs, files=(), keys=None, query=()):
    commands = {"install": (*APT_GET, "install", *specs)} if specs else {}
    planned = {file.path: file.content for file in files}
    return DryRunRequest(keys=keys or {}, files=planned, query=query, commands=commands)
