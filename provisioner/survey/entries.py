"""The repository entries of a node's apt or dnf, each with the keys that are trusted for it."""

import base64
import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping

from debian.deb822 import Deb822

from provisioner.survey.dnf import expand_variables, parse_dnf_repositories, parse_ini
from provisioner.survey.openpgp import BEGIN, Keyring, single_keys, subkeys
from provisioner.survey.packages import parse_sources
from provisioner.survey.sections import RawOrigins
from provisioner.survey.system import OperatingSystem

CRB = re.compile(r"crb|powertools|codeready-builder-for-rhel-\d+-\w+-rpms|ol\d+_codeready_builder")
EPEL = re.compile(r"epel|ol\d+_developer_epel")
SCHEMES = ("http://", "https://", "file:/")

Keys = dict[str, Keyring]
Entry = tuple[dict[str, object], Keys]
"""The fields of a Source, and its keys."""


def of_apt(raw: RawOrigins) -> Iterator[Entry]:
    files = {
        path: _for_architecture(path, text, raw.architecture)
        for path, text in _site_files(raw).items()
    }
    for source in parse_sources(files):
        url = source.url
        if url.startswith("mirror+file:"):
            path = "/" + url.partition(":")[2].lstrip("/")
            url = next(iter(raw.mirrors.get(path, ())), "")
        url = url.partition("?")[0].replace("$(ARCH)", raw.architecture)
        if url.startswith(SCHEMES):
            suite = source.suite.replace("$(ARCH)", raw.architecture)
            fields: dict[str, object] = {"suite": suite, "components": source.components}
            yield fields | {"url": url.rstrip("/")}, _apt_keys(raw, source.signed_by or "")


def _site_files(raw: RawOrigins) -> dict[str, str]:
    return {path: text for path, text in raw.files.items() if "/provision-" not in path}


def _for_architecture(path: str, text: str, architecture: str) -> str:
    """A file of sources, without the entries that are for other architectures only."""

    def applies(options: Mapping[str, str], *names: str) -> bool:
        only, more, fewer = (set(re.findall(r"[\w-]+", options.get(name, ""))) for name in names)
        return bool((((only or {architecture}) | more) - fewer) & {architecture, "all"})

    if path.endswith(".sources"):
        stanzas = Deb822.iter_paragraphs(text.splitlines(), use_apt_pkg=False)
        names = ("Architectures", "Architectures-Add", "Architectures-Remove")
        return "\n".join(str(stanza) for stanza in stanzas if applies(stanza, *names))
    return "\n".join(
        line
        for line in text.splitlines()
        if applies(dict(re.findall(r"[\[ ](arch[+-]?)=([^\s\]]+)", line)), "arch", "arch+", "arch-")
    )


def _apt_keys(raw: RawOrigins, signed_by: str) -> Keys:
    if BEGIN in signed_by:
        return _keys(re.sub(r"(?m)^[ \t]*\.$", "", signed_by).encode())
    words = signed_by.replace(",", " ").split()
    keys = _keys_at(raw, [word for word in words if word.startswith("/")] or raw.trusted)
    only = {word.rstrip("!").upper() for word in words if not word.startswith("/")}
    return {name: key for name, key in keys.items() if not only or only & {name, *subkeys(key)}}


def of_dnf(raw: RawOrigins, os: OperatingSystem) -> Iterator[Entry]:
    variables = _variables(raw, os)
    files = {
        # dnf.conf can hold repositories too.
        path.removesuffix(".repo") + ".repo": expand_variables(text, variables)
        for path, text in _site_files(raw).items()
    }
    for each in parse_dnf_repositories(files):
        url = next((url for url in each.urls if url.startswith(SCHEMES)), "")
        is_list = not parse_ini(files[each.path])[each.id].get("baseurl")
        place, _, query = url.partition("?")
        naming = [part for part in query.split("&") if "=" in part and "$" not in part]
        wanted = each.enabled or any(kind.fullmatch(each.id.lower()) for kind in (CRB, EPEL))
        if url and wanted and "$" not in place:
            url = f"{place}?{'&'.join(naming)}" if is_list and naming else place.rstrip("/")
            fields = {"url": url, "id": each.id, "is_list": is_list, "enabled": each.enabled}
            yield fields, _dnf_keys(raw, each.keys)


def _variables(raw: RawOrigins, os: OperatingSystem) -> dict[str, str]:
    provided = dict(re.findall(r"\((releasever\w*)\) = (\S+)", "\n".join(raw.release)))
    release = raw.variables.get("releasever") or provided.get("releasever")
    release = release or os.version.partition(".")[0]
    major, _, minor = release.partition(".")
    parts = {"releasever": release, "releasever_major": major, "releasever_minor": minor}
    own = {} if "releasever" in raw.variables else provided
    return parts | own | raw.variables | dict.fromkeys(("arch", "basearch"), raw.architecture)


def _dnf_keys(raw: RawOrigins, urls: tuple[str, ...]) -> Keys:
    paths = [re.sub(r"^file:/*", "/", url) for url in urls]
    all_read = paths and all(path in raw.keyrings for path in paths)
    return fullest(_keys_at(raw, paths), {} if all_read else _keys(raw.imported.stdout.encode()))


def streams(raw: RawOrigins) -> Iterator[str]:
    for path, text in raw.files.items():
        for name, fields in parse_ini(text).items() if path.endswith(".module") else ():
            if fields.get("state") == "disabled":
                yield f"{name}:"
            elif fields.get("state") == "enabled" and fields.get("stream"):
                yield f"{name}:{fields['stream']}"


def all_keys(raw: RawOrigins) -> Keys:
    """The keys that the node trusts for any repository."""
    found = fullest(_keys_at(raw, raw.keyrings), _keys(raw.imported.stdout.encode()))
    for _, keys in of_apt(raw):  # one of apt's entries can hold its key
        found = fullest(found, keys)
    return found


def _keys_at(raw: RawOrigins, paths: Iterable[str]) -> Keys:
    found: Keys = {}
    for path in paths:
        with contextlib.suppress(ValueError):
            found = fullest(found, _keys(base64.b64decode(raw.keyrings.get(path, ""))))
    return found


def _keys(content: bytes) -> Keys:
    try:
        return single_keys(content)
    except ValueError:  # apt and rpm cannot use it either
        return {}


def fullest(first: Keys, second: Keys) -> Keys:
    """Merge two sets of keys. Of two copies of a key, the longer has the later subkeys."""
    return first | {
        name: key
        for name, key in second.items()
        if name not in first or len(key.text) > len(first[name].text)
    }
