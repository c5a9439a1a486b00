"""Take secrets out of what leaves the node: logins in URLs, and a survey's unread parts."""

import re
from typing import Any, Callable

from provisioner.node.system import Json

HIDDEN = "HIDDEN"
URL = re.compile(r"""\b(?!file:)([a-z][a-z0-9]*://)([^\s"<>]*)""", re.IGNORECASE)
PLACEHOLDER = re.compile(r"provision-secret:[a-z-]+@")
# What a mirror list needs in order to tell which repository is meant.
NAMING = re.compile(
    r"(repo|arch|basearch|release|releasever|stream|infra|content|protocol|country)=[^=]*"
)
OPAQUE = re.compile(r"[A-Za-z0-9]{20}|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
SYLLABLE = re.compile(r"[A-Z]?[a-z]{3,}|[a-z]+|[A-Z]+|[0-9]+")
# apt names the copy of an index after its URL.
APT_LIST = re.compile(r"(/lists/(?:partial/)?)([^\s/]+)")
# As YAML or JSON. Only NVIDIA's own are of interest.
CDI_VARIABLE = re.compile(r"""(?m)(^[ \t]*- |["'])((?!NVIDIA_)[A-Za-z_]\w*=)(?:\\.|[^"\n])*""")


def _is_token(word: str) -> bool:
    """A token is long, and changes between letters, capitals and digits as no name does."""
    runs = re.findall(r"[A-Za-z0-9]+", word)
    changes = sum(len(SYLLABLE.findall(run)) - 1 for run in runs)
    return bool(OPAQUE.search(word)) or (len(word) >= 16 and changes >= 5)


def hide_in_path(path: str, separator: str = "/") -> str:
    return separator.join(HIDDEN if _is_token(part) else part for part in path.split(separator))


def without_login(address: str) -> str:
    """For a URL without its scheme. A password can hold a slash."""
    if PLACEHOLDER.match(address):
        return address
    return re.sub(r"^(?:[^/\s:@]*:\S*|[^/\s]*)@", "", address)


def hide_address(address: str) -> str:
    """A URL without its scheme: no login, and HIDDEN for a token and for most of a query."""
    url = address.rstrip("'),.:;]")  # the sentence around it
    place, mark, query = without_login(url).partition("?")
    host, slash, path = place.partition("/")
    parameters = query.split("&") if query else []
    kept = [each for each in parameters if NAMING.fullmatch(each) and not OPAQUE.search(each)]
    kept += [HIDDEN] if len(kept) < len(parameters) else []
    return host + slash + hide_in_path(path) + mark + "&".join(kept) + address[len(url) :]


def hide(text: str) -> str:
    return URL.sub(lambda match: match.group(1) + hide_address(match.group(2)), text)


def without_comments(sources: str) -> str:
    """For a file of apt's sources, where people also note passwords."""
    lines = (line for line in sources.splitlines() if not re.match(r"\s*#|X-", line))
    return "".join(line.partition("#")[0].rstrip() + "\n" for line in lines)


def scrubbed(survey: Json) -> Json:
    """The survey without the parts that no parser reads and that can hold a secret.

    Its keyrings and apt's last command are left to the caller.
    """
    document: Json = mapped(survey, str)
    document["files"] = {path: _file(path, text) for path, text in survey["files"].items()}
    if survey["smi"]:
        arguments = r"(<process_name>\s*[^\s<]*)[^<]*"
        document["smi"]["stdout"] = re.sub(arguments, r"\1", survey["smi"]["stdout"])
    log = document["health"]["kernel_log"]
    log["stdout"] = re.sub(r"(?im)^.*command line.*\n?", "", log["stdout"])
    site = document["site"]
    site["dnf_files"] = {path: _dnf_file(text) for path, text in site["dnf_files"].items()}
    for name in ("package_proxy", "shell_proxy"):
        site[name] = site[name] and _address(site[name])
    return dict(hidden(document))


def hidden(document: Any) -> Any:
    """JSON without the logins and tokens of its URLs."""
    return mapped(document, _hide)


def mapped(document: Any, change: Callable[[str], str]) -> Any:
    """A copy, with each text changed."""
    if isinstance(document, dict):
        return {change(key): mapped(value, change) for key, value in document.items()}
    if isinstance(document, (list, tuple)):
        return [mapped(each, change) for each in document]
    return change(document) if isinstance(document, str) else document


def _hide(text: str) -> str:
    return APT_LIST.sub(lambda m: m[1] + hide_in_path(m[2], "_"), hide(text))


def _file(path: str, text: str) -> str:
    if "/cdi/" in path:
        return CDI_VARIABLE.sub(rf"\1\2{HIDDEN}", text)
    if path.endswith("/cdsw.conf"):
        assignments = re.finditer(r"""(?m)^[^=\n]*=("[^"\n]*"|'[^'\n]*'|\S*)""", text)
        return "".join(f"{each[0]}\n" for each in assignments)
    is_sites = path.startswith("/etc/apt/sources.list") and "/provision-" not in path
    return without_comments(text) if is_sites else text


def _dnf_file(text: str) -> str:
    text = re.sub(r"[ \t]#.*", "", text)
    return re.sub(r"(?m)^(\w+ *= *)(\S+)", lambda match: match[1] + _address(match[2]), text)


def _address(text: str) -> str:
    """A proxy needs no scheme, and a repository's can be in a variable."""
    return text if re.match(r"\w+:/", text) else hide_address(text)
