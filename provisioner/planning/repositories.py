"""The vendors' repositories, and the files that add them to apt."""

from collections.abc import Iterable

from provisioner.planning.model import Node, Repository, System
from provisioner.planning.steps import File
from provisioner.survey.packages import AptSource

HEADER = "# Written by provision, which replaces changes to this file.\n"
OWN_SOURCES = "/etc/apt/sources.list.d/provision-"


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
    )


def docker_repository(node: Node, system: System) -> Repository:
    settings, family = node.settings, system.release.family
    url = settings.docker_repo_url.format(os=family)
    return Repository(
        name="docker",
        title="Docker's repository",
        url=url,
        suite=node.facts.os.codename,
        components=("stable",),
        key_url=(settings.docker_repo_key_url or "").format(os=family) or f"{url}/gpg",
        fingerprints=settings.docker_repo_key_fingerprint,
    )


def bare_url(url: str) -> str:
    """What apt goes by when it decides that two entries name one repository."""
    return url.split(":", 1)[-1].strip("/")


def has_own_entry(node: Node, system: System, repository: Repository) -> bool:
    """Whether the site lists it already. A second entry with another key would break apt."""
    return any(
        bare_url(source.url.replace("$(ARCH)", system.architecture.dpkg))
        == bare_url(repository.url)
        for source in _site_sources(node)
    )


def keyring_path(repository: Repository) -> str:
    return f"/etc/apt/keyrings/provision-{repository.name}.asc"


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
