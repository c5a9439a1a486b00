"""Collect where the node's packages come from, whose keys it trusts, and what it has."""

import base64
import os
import re
from typing import Callable, Dict, Iterable, List, Match

from provisioner.node import redaction
from provisioner.node.system import Json, matches, read, read_bytes, run

APT_SOURCES = (
    "/etc/apt/sources.list",
    "/etc/apt/sources.list.d/*.list",
    "/etc/apt/sources.list.d/*.sources",
)
APT_TRUSTED = (
    "/etc/apt/trusted.gpg",
    "/etc/apt/trusted.gpg.d/*.gpg",
    "/etc/apt/trusted.gpg.d/*.asc",
)
DNF_REPOSITORIES = ("/etc/dnf/dnf.conf", "/etc/yum.repos.d/*.repo")
DNF_VARIABLES = ("/etc/yum/vars/*", "/etc/dnf/vars/*")
DNF_MODULES = "/etc/dnf/modules.d/*.module"
# Only these lines leave the node: the rest can hold passwords.
DNF_LINES = r"\[.*\]|(enabled|baseurl|mirrorlist|metalink|gpgkey|stream|state) *=.*"
SECRET_NAME = r"auth|cred|key|licen|login|pass|secret|token"
DPKG_FORMAT = (
    "${Package}\t${Architecture}\t${db:Status-Status}\t${Pre-Depends},${Depends}\t${Provides}\n"
)
RPM_FORMAT = "%{NAME}\t%{ARCH}\tinstalled\t[%{REQUIRENEVRS},]\t[%{PROVIDENAME},]\n"
# A name, and how its version is bounded, in a dependency of dpkg's or rpm's.
RELATION = re.compile(r"([^\s(),|<>=]+(?:\([^\s()]*\))*)(?: \(?([<>=]+) [^\s()]+)?")
MOST_KEYRING_BYTES = 1024 * 1024
DEADLINE = 60


def of_apt() -> Json:
    files = {path: _apt_file(path) for path in matches(*APT_SOURCES)}
    text = "".join(files.values())
    named = " ".join(re.findall(r"signed-by(?:=\S+|:.*(?:\n[ \t].*)*)", text, re.IGNORECASE))
    trusted = matches(*APT_TRUSTED)
    lists = re.findall(r"mirror\+file:/*(/\S+)", text)
    return {
        "manager": "apt",
        "architecture": run(["dpkg", "--print-architecture"])["stdout"].strip(),
        "files": files,
        "mirrors": {path: _mirrors(path) for path in lists},
        "keyrings": _keyrings([*trusted, *re.findall(r"[\s=:,](/[^\s\],]+)", named)]),
        "trusted": trusted,
        "packages": _packages(["dpkg-query", "--show", "--showformat", DPKG_FORMAT]),
    }


def _apt_file(path: str) -> str:
    return redaction.hide(redaction.without_comments(read(path) or ""))


def _mirrors(path: str) -> List[str]:
    return re.findall(r"^[a-z]+:/\S+", _apt_file(path), re.MULTILINE)


def of_dnf() -> Json:
    files = {path: _dnf_file(path) for path in matches(*DNF_REPOSITORIES, DNF_MODULES)}
    text = "".join(files.values())
    used = [*re.findall(r"\$\{?(\w+)", text), "releasever"]
    paths = {os.path.basename(path): path for path in matches(*DNF_VARIABLES)}
    named = " ".join(re.findall(r"^gpgkey.*", text, re.MULTILINE))
    # A key's path can have variables in it too.
    key_paths = re.findall(r"file:/*(/[^\s,]+)", named)
    key_files = (re.sub(r"\$\{.*?\}|\$\w+", "*", path) for path in key_paths)
    release = ["rpm", "--query", "--provides", "--whatprovides", "system-release"]
    return {
        "manager": "dnf",
        "architecture": os.uname().machine,
        "files": files,
        "variables": {name: _variable(name, paths[name]) for name in used if name in paths},
        "release": re.findall(r"^system-release\(.*", run(release)["stdout"], re.MULTILINE),
        "keyrings": _keyrings(matches(*key_files)),
        "imported": run(["rpm", "--query", "gpg-pubkey", "--queryformat", "%{DESCRIPTION}\n"]),
        "packages": _packages(["rpm", "--query", "--all", "--queryformat", RPM_FORMAT]),
    }


def _dnf_file(path: str) -> str:
    text = re.sub(r"(?m)^\s*[#;].*\n?|[ \t]#.*", "", read(path) or "")
    lines = (line.strip() for line in re.sub(r"\n[ \t]+(?=\S+:/|\$)", " ", text).splitlines())
    kept = "".join(line.replace(",", " ") + "\n" for line in lines if re.fullmatch(DNF_LINES, line))
    # A URL that starts with a variable has no scheme to be known by.
    return re.sub(r"(?m)(^\w+ *=| )(\$\S+)", _hide_address, redaction.hide(kept))


def _hide_address(match: Match[str]) -> str:
    return match.group(1) + redaction.hide_address(match.group(2))


def _variable(name: str, path: str) -> str:
    value = (read(path) or "").partition("\n")[0].strip()
    if "://" in value:
        return redaction.hide(value)
    if re.search(SECRET_NAME, name, re.IGNORECASE):
        return redaction.HIDDEN
    return redaction.hide_in_path(redaction.without_login(value))


def _keyrings(paths: Iterable[str]) -> Dict[str, str]:
    """In base64, those that start as a public key does."""
    found = {}
    for path in filter(os.path.isfile, paths):
        data = read_bytes(path, MOST_KEYRING_BYTES) or b""
        blocks = re.findall(rb"(?s)-----BEGIN PGP PUBLIC KEY.*?-----END PGP PUBLIC.*?-----", data)
        if blocks or data[:1] in (b"\x98", b"\x99", b"\x9a", b"\xc6"):
            found[path] = base64.b64encode(b"\n".join(blocks) or data).decode()
    return found


def _packages(argv: List[str]) -> Json:
    """Five fields a line: name, architecture, status, dependencies and other names.

    Most dependencies only set a lower bound. They stay here, as do the names that only they use.
    """
    listed = run(argv, DEADLINE)
    rows = [line.split("\t") for line in listed["stdout"].splitlines() if line.count("\t") == 4]
    for row in rows:
        row[3] = _only(row[3], lambda each: re.search(r"[ (](<|= )| if ", each))
    named = {name for row in rows for name, _ in RELATION.findall(row[3])}
    for row in rows:
        row[4] = _only(row[4], lambda each: each.partition(" ")[0] in named)
    return dict(listed, stdout="".join("\t".join(row) + "\n" for row in rows))


def _only(items: str, wanted: Callable[[str], object]) -> str:
    return ",".join(filter(wanted, map(str.strip, items.split(","))))
