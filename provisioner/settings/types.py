"""The kinds of value that a setting takes. The patterns also keep shell and Jinja code out."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from provisioner.catalog.troubleshooting import entry_of
from provisioner.settings import pem
from provisioner.versions import DRIVER_VERSION
from provisioner.wording import listed

IMAGE_NAME = r"[A-Za-z0-9][\w./:@-]*"
OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Certificates = Annotated[str, BeforeValidator(pem.certificates)]


def _text(pattern: str, expected: str) -> Callable[[object], str]:
    def check(value: object) -> str:
        if isinstance(value, float):
            raise ValueError("must be quoted: without quotes it is a number, and can lose digits")
        text = str(value).strip()
        is_text = not isinstance(value, bool | list | dict | None)
        if not (is_text and re.fullmatch(pattern, text, re.ASCII)):
            raise ValueError(f"must be {expected}")
        return text

    return check


def _url(*placeholders: str) -> Callable[[object], str]:
    shape = _text(r"(?:https?://|file:/)[!$%&(-Z\[\]_a-{}~]+", "an http, https or file URL")

    def check(value: object) -> str:
        if re.match(r"\s*\w+://[^/]*@", str(value)):
            raise ValueError(
                "must not hold a user name or password: "
                "put them in /etc/apt/auth.conf.d on the nodes"
            )
        url = shape(value)
        if re.search(r"[{}]", re.sub("|".join(map(re.escape, placeholders)), "", url)):
            raise ValueError(f"may use only the placeholders {listed(placeholders)}")
        return url.rstrip("/")

    return check


def _keyword(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _or_keyword(check: Callable[[object], str], *keywords: str) -> BeforeValidator:
    return BeforeValidator(
        lambda value: word if (word := _keyword(value)) in keywords else check(value)
    )


def _whole_number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a whole number")
    return value


def _items(value: object) -> Any:
    """`-e` and INI give a list as 'a,b'."""
    if not isinstance(value, str):
        return value
    return [item.strip() for item in value.split(",") if item.strip()]


def _fingerprint(value: object) -> str:
    check = _text(r"[0-9A-F]{40}", "a key's fingerprint of 40 hexadecimal digits")
    return check(str(value).replace(" ", "").upper())


def _checksum(value: object) -> str:
    """Also as Ansible's get_url writes one."""
    check = _text(r"(sha256:)?[0-9a-f]{64}", "a SHA-256 of 64 hexadecimal digits, in quotes")
    return check(_keyword(value)).removeprefix("sha256:")


def _proxy(value: object) -> str:
    if "@" in str(value):
        raise ValueError("must not hold a user name or password: put them in provision_proxy_login")
    check = _text(r"https?://[\w.:\[\]-]+/?", "a URL such as http://proxy.example:3128")
    return check(_keyword(value)).rstrip("/")


def _module_options(value: object) -> dict[str, str]:
    """A mapping, or 'name=value' words."""
    words = re.split(r"[\s,]+", value.strip()) if isinstance(value, str) else value
    if isinstance(words, list):
        words = dict(str(word).partition("=")[::2] for word in words)
    if not isinstance(words, dict):
        raise ValueError("must be a mapping such as {NVreg_EnableGpuFirmware: 0}")
    name = _text(r"(NVreg|uvm)_\w+", "a mapping whose names start with NVreg_ or uvm_")
    text = _text(r"[\w.:;=,/+-]+", "a mapping whose values are numbers or plain words")
    return {name(k): text(int(v) if isinstance(v, bool) else v) for k, v in words.items()}


def _reason(value: object) -> str | None:
    """Words, or a switch in any form that Ansible's inventories give one."""
    word = str(_keyword(value)).lower()
    if word in ("none", "false", "no", "off", "0", ""):
        return None
    if isinstance(value, list | dict):
        raise ValueError("must be a reason in words, true or false")
    return "no reason given" if word in ("true", "yes", "on", "1") else " ".join(str(value).split())


def _finding_code(value: object) -> str:
    if not isinstance(value, str) or entry_of(value.strip()) is None:
        raise ValueError("must be a finding's code, such as gpu-power-limit-low")
    return value.strip()


def _mig(value: object) -> object:
    """YAML reads `off` as false, and one list stands for all GPUs."""
    if value is False or _keyword(value) in ("auto", "keep", "off"):
        return _keyword(value) or "off"
    expected = (
        "auto, keep, off, a list of profiles such as [3g.20gb, 3g.20gb], or such lists by GPU index"
    )
    gpu, profile = _text(r"all|\d{1,2}", expected), _text(r"\dg\.\d+gb([+.-][a-z.]+)?", expected)
    layout = value if isinstance(value, dict) else {"all": value}
    lists: dict[object, Any] = {
        key: [] if _keyword(each) in (False, "off") else _items(each)
        for key, each in layout.items()
    }
    if not lists or not all(isinstance(each, list | tuple) for each in lists.values()):
        raise ValueError(f"must be {expected}")
    return {gpu(key): tuple(profile(_keyword(p)) for p in each) for key, each in lists.items()}


Keyword = BeforeValidator(_keyword)
CommaSeparated = BeforeValidator(_items)

Switch = Annotated[bool, Keyword]
Count = Annotated[int, Field(ge=0, le=1024), BeforeValidator(_whole_number)]
Port = Annotated[int, Field(ge=0, le=65535), BeforeValidator(_whole_number)]
Seconds = Annotated[int, Field(ge=1, le=86400), BeforeValidator(_whole_number)]
DriverVersion = Annotated[
    str,
    _or_keyword(
        _text(rf"\d{{3}}|{DRIVER_VERSION}", "auto, a branch (580) or a version (580.178.04)"),
        "auto",
    ),
]
ToolkitVersion = Annotated[
    str, _or_keyword(_text(r"\d+\.\d+\.\d+(?:-\d+)?", "auto or a version (1.20.0)"), "auto")
]
EngineVersion = Annotated[
    str, _or_keyword(_text(r"\d[\w.:+~-]*\w", "auto or a version (26.1.5)"), "auto")
]
Reason = Annotated[str | None, BeforeValidator(_reason)]
KernelVersion = Annotated[
    str,
    _or_keyword(
        _text(r"\d+\.\d+[\w.+~-]*[A-Za-z0-9]", "keep, latest or a release (6.8.0-51-generic)"),
        "keep",
        "latest",
    ),
]
PackageName = Annotated[
    str, BeforeValidator(_text(r"[a-z0-9][\w.+-]*[A-Za-z0-9]", "a list of package names"))
]
ImageName = Annotated[
    str, BeforeValidator(_text(IMAGE_NAME, "an image name, such as ubuntu:24.04"))
]
FilePath = Annotated[str, BeforeValidator(_text(r"[^\0\n]+", "the path of a file"))]
FindingCodes = Annotated[tuple[Annotated[str, BeforeValidator(_finding_code)], ...], CommaSeparated]
Fingerprints = Annotated[tuple[Annotated[str, BeforeValidator(_fingerprint)], ...], CommaSeparated]
DriverUrl = Annotated[str, BeforeValidator(_url("{dist}", "{arch}"))]
ToolkitUrl = Annotated[str, BeforeValidator(_url("{arch}", "{format}"))]
DockerUrl = Annotated[str, BeforeValidator(_url("{os}"))]
RunfileUrl = Annotated[str, BeforeValidator(_url("{version}", "{arch}"))]
EpelUrl = Annotated[str, BeforeValidator(_url("{major}"))]
Checksums = Annotated[tuple[Annotated[str, BeforeValidator(_checksum)], ...], CommaSeparated]
Proxy = Annotated[str, BeforeValidator(_proxy)]
Hosts = Annotated[
    tuple[Annotated[str, BeforeValidator(_text(r"[\w.*:/-]+", "a list of hosts or domains"))], ...],
    CommaSeparated,
]
ModuleOptions = Annotated[dict[str, str], BeforeValidator(_module_options)]
Mig = Annotated[Literal["auto", "keep", "off"] | dict[str, tuple[str, ...]], BeforeValidator(_mig)]


def parse_share(value: object) -> str:
    text = "" if isinstance(value, bool) else re.sub(r"(?<!\s)\s++(?=%)", "", str(value).strip())
    if not re.fullmatch(r"[1-9][0-9]{0,5}|([1-9][0-9]?|100)%", text):
        raise ValueError("must be a number of nodes (4) or a percentage (10%), and above zero")
    return text


def share_of(share: str, nodes: int) -> int:
    """How many nodes a count or a percentage is. A percentage is rounded down, to 1 at least."""
    return max(1, nodes * int(share[:-1]) // 100) if share.endswith("%") else int(share)
