"""The vendors' repositories, and the files that add them to apt or dnf."""

import re
from collections.abc import Iterable
from ipaddress import ip_address, ip_network
from string import Template

from provisioner.catalog import Manager
from provisioner.planning.model import Node, Repository, System
from provisioner.planning.steps import File
from provisioner.settings.model import Settings
from provisioner.survey.dnf import DnfRepository
from provisioner.survey.packages import AptSource

HEADER = "# Written by provision, which replaces changes to this file.\n"
OWN_SOURCES = "/etc/apt/sources.list.d/provision-"
OWN_REPOS = "/etc/yum.repos.d/provision-"


def driver_repository(node: Node, system: System) -> Repository:
    settings = node.settings
    names = {"dist": system.release.dist, "arch": system.architecture.nvidia}
    url = settings.driver_repo_url.format(**names)
    return Repository(
        name="driver",
        title="NVIDIA's driver repository",
        url=url,
        key_url=(settings.driver_repo_key_url or "").format(**names)
        or f"{url}/{system.release.key_file}",
        fingerprints=settings.driver_repo_key_fingerprint or (system.release.key_fingerprint,),
    )


def toolkit_repository(node: Node, system: System) -> Repository:
    settings = node.settings
    names = {"format": "deb", "arch": system.architecture.dpkg}
    if system.manager == "dnf":
        names = {"format": "rpm", "arch": node.facts.os.machine}
    return Repository(
        name="toolkit",
        title="NVIDIA's toolkit repository",
        url=settings.toolkit_repo_url.format(**names),
        key_url=settings.toolkit_repo_key_url.format(**names),
        fingerprints=settings.toolkit_repo_key_fingerprint,
        signs_metadata=True,
    )


def docker_repository(node: Node, system: System) -> Repository:
    settings, name, path = node.settings, system.release.family, ""
    if system.manager == "dnf":
        name = "rhel" if node.facts.os.id == "rhel" else "centos"
        path = f"/{system.release.version}/{node.facts.os.machine}/stable"
    url = settings.docker_repo_url.format(os=name)
    fingerprints = settings.docker_repo_key_fingerprint
    if system.family.docker_key_fingerprint and not is_set(node, "docker_repo_key_fingerprint"):
        fingerprints = (system.family.docker_key_fingerprint,)
    return Repository(
        name="docker",
        title="Docker's repository",
        url=url + path,
        suite=node.facts.os.codename,
        components=("stable",),
        key_url=(settings.docker_repo_key_url or "").format(os=name) or f"{url}/gpg",
        fingerprints=fingerprints,
    )


def is_set(node: Node, setting: str) -> bool:
    return bool(getattr(node.settings, setting) != Settings.model_fields[setting].default)


def bare_url(url: str) -> str:
    """What apt goes by when it decides that two entries name one repository."""
    return url.split(":", 1)[-1].strip("/")


def apt_entries(node: Node, system: System, repository: Repository) -> list[AptSource]:
    return [
        source
        for source in node.facts.sources
        if bare_url(source.url.replace("$(ARCH)", system.architecture.dpkg))
        == bare_url(repository.url)
    ]


def dnf_entries(node: Node, system: System, repository: Repository) -> list[DnfRepository]:
    values = {"basearch": node.facts.os.machine, "releasever": system.release.version}
    return [
        each
        for each in node.facts.site.dnf_repositories
        if each.enabled
        and bare_url(repository.url)
        in (bare_url(Template(url).safe_substitute(values)) for url in each.urls)
    ]


def has_own_entry(node: Node, system: System, repository: Repository) -> bool:
    """Whether the site lists it already. A second entry with another key would break apt."""
    entries = (apt_entries if system.manager == "apt" else dnf_entries)(node, system, repository)
    return any(not entry.path.startswith((OWN_SOURCES, OWN_REPOS)) for entry in entries)


def keyring_path(repository: Repository, manager: Manager = "apt") -> str:
    folder = "/etc/apt/keyrings" if manager == "apt" else "/etc/pki/rpm-gpg"
    return f"{folder}/provision-{repository.name}.asc"


def entry_file(node: Node, system: System, repository: Repository) -> File:
    return source_file(repository) if system.manager == "apt" else _repo_file(node, repository)


def _repo_file(node: Node, repository: Repository) -> File:
    fields = {
        "name": repository.title,
        "baseurl": repository.url,
        "gpgcheck": int(not repository.signs_metadata),
        "repo_gpgcheck": int(repository.signs_metadata),
        "gpgkey": f"file://{keyring_path(repository, 'dnf')}",
    } | ({"proxy": "_none_"} if is_direct(node.settings, repository.url) else {})
    if repository.name == "driver":  # it also has CUDA, NCCL and more, which a site may have too
        fields["includepkgs"] = ",".join(driver_scope(node))
    body = "".join(f"{key}={value}\n" for key, value in fields.items())
    name = repository.name
    return File(path=f"{OWN_REPOS}{name}.repo", content=f"{HEADER}[provision-{name}]\n{body}")


def driver_scope(node: Node) -> tuple[str, ...]:
    """Patterns for the packages that the driver's repository is added for."""
    return (*node.catalog.systems.from_nvidia, *(node.settings.driver_packages or ()))


def host_of(url: str) -> str:
    match = re.match(r"\w+://([\w.-]+)", url)
    return match[1].lower() if match else ""


def is_direct(settings: Settings, url: str) -> bool:
    """Whether provision_no_proxy names its host, a domain above it or a network around it."""
    host = host_of(url)
    return bool(host and settings.proxy) and any(_covers(each, host) for each in settings.no_proxy)


def _covers(entry: str, host: str) -> bool:
    try:
        return ip_address(host) in ip_network(entry, strict=False)
    except ValueError:
        domain = entry.lower().partition(":")[0].lstrip("*.")
        return entry == "*" or f".{host}".endswith(f".{domain}")


def source_file(repository: Repository) -> File:
    stanza = _stanza(
        repository.url + "/", repository.suite, repository.components, keyring_path(repository)
    )
    return File(path=f"{OWN_SOURCES}{repository.name}.sources", content=HEADER + stanza)


def components_file(node: Node, wanted: Iterable[str]) -> File | None:
    """Entries for the distribution's components that the site's own entries leave out."""
    path = f"{OWN_SOURCES}components.sources"
    earlier = [name for s in node.facts.sources if s.path == path for name in s.components]
    codename = node.facts.os.codename
    stanzas = []
    for suite in (codename, f"{codename}-updates", f"{codename}-security"):
        entries = [s for s in _site_sources(node) if s.suite == suite and _is_distribution(s)]
        main = next((entry for entry in entries if "main" in entry.components), None)
        have = {name for entry in entries for name in entry.components}
        missing = sorted({*wanted, *earlier} - have)
        if main and missing:
            stanzas.append(_stanza(main.url, suite, missing, main.signed_by))
    return File(path=path, content=HEADER + "\n".join(stanzas)) if stanzas else None


def _site_sources(node: Node) -> list[AptSource]:
    return [source for source in node.facts.sources if not source.path.startswith(OWN_SOURCES)]


def _is_distribution(source: AptSource) -> bool:
    keyrings = ("/debian-archive", "/ubuntu-archive")
    return source.signed_by is None or any(name in source.signed_by for name in keyrings)


def _stanza(url: str, suite: str, components: Iterable[str], key: str | None) -> str:
    fields = {
        "Types": "deb",
        "URIs": url,
        "Suites": suite,
        "Components": " ".join(components),
        "Signed-By": key,
    }
    return "".join(f"{name}: {value}\n" for name, value in fields.items() if value)
