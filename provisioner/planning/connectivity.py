"""The repositories and registries that a node must reach, and the findings when it cannot."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from provisioner.node import redaction
from provisioner.node.containers.daemons import full_name
from provisioner.outcome import Finding, Severity, has_error
from provisioner.planning.containers.select import TITLES, engine_in_use, is_missing
from provisioner.planning.model import Node, Repository, System
from provisioner.planning.packages import repositories
from provisioner.planning.packages.manager import DIRECT, manager_of
from provisioner.planning.packages.repositories import host_of, is_direct
from provisioner.planning.packages.site import proxy_url, unreachable
from provisioner.planning.plan import draft_of
from provisioner.planning.platforms import platforms_of
from provisioner.planning.system import support

BUNDLE = "or use a bundle"


@dataclass(frozen=True)
class Endpoint:
    title: str
    url: str
    proxy: str | None
    """A URL, DIRECT, or None for the one that apt or the node's environment has."""
    otherwise: str
    """The last resort that the fix offers, such as using a mirror."""
    exact: bool = False
    """Whether the file must be there. If not, it is enough that the server answers."""
    vital: bool = True
    """Whether the run is sure to fail without it."""
    registry: bool = False


def needed(node: Node, planned: bool = True, mirrored: bool = False) -> list[Endpoint]:
    """The endpoints to probe.

    Without `planned`, the node could not be surveyed, and is assumed to have nothing installed.
    `mirrored` says that its container engine has a registry mirror.
    """
    if node.settings.bundle:
        return []
    system, found = node.system, []
    if system:
        sources = _planned_sources(node) if planned else _bare_node_sources(node, system)
        vendors, downloads, installs = sources
        found += [each for vendor in vendors for each in _vendor(node, system, vendor)]
        for url in downloads:
            otherwise = f"point its setting at a mirror, {BUNDLE}"
            found.append(Endpoint("a download", url, _proxy_for(node, url), otherwise, exact=True))
        found += _site_repositories(node, vendors) if installs else ()
    found += _registries(node, mirrored)
    by_url: dict[str, Endpoint] = {}
    for each in found:
        earlier = by_url.get(each.url)
        if re.match("https?://", each.url) and (earlier is None or each.vital > earlier.vital):
            by_url[each.url] = each
    return list(by_url.values())


def _planned_sources(node: Node) -> tuple[list[Repository], list[str], bool]:
    draft = draft_of(node)
    commands = draft.request.commands if draft.request else {}
    downloads = [word for word in commands.get("prepare", ()) if "://" in word]
    downloads += [draft.needs.runfile.url] if draft.needs.runfile else []
    vendors = draft.needs.repositories if draft.request else []
    return vendors, downloads, draft.request is not None


def _bare_node_sources(node: Node, system: System) -> tuple[list[Repository], list[str], bool]:
    settings, engine = node.settings, engine_in_use(node)
    if not node.facts.gpus:
        return [], [], True  # its Python must come from somewhere
    from_docker = not system.family.traits.has_docker or settings.docker_source == "docker"
    wanted = (
        (repositories.driver_repository, settings.driver_source in ("auto", "nvidia")),
        (repositories.toolkit_repository, engine in TITLES),
        (repositories.docker_repository, engine in ("docker", "containerd") and from_docker),
    )
    names = {"version": settings.driver_version, "arch": node.facts.os.machine}
    downloads = [settings.driver_runfile_url.format(**names)]
    vendors = [make(node, system) for make, is_wanted in wanted if is_wanted]
    return vendors, downloads if settings.driver_source == "runfile" else [], True


def _vendor(node: Node, system: System, repository: Repository) -> Iterator[Endpoint]:
    setting, title = repository.setting, repository.title
    index = manager_of(node).index_url(repository)
    otherwise = f"point {setting}_url at a mirror, {BUNDLE}"
    yield Endpoint(title, index, _proxy_for(node, index), otherwise, exact=True)
    if not repositories.has_own_entry(node, repository):
        url, otherwise = repository.key_url, f"point {setting}_key_url at a mirror, {BUNDLE}"
        yield Endpoint(f"the key of {title}", url, _proxy_for(node, url), otherwise, exact=True)


def _site_repositories(node: Node, vendors: Iterable[Repository]) -> Iterator[Endpoint]:
    """The node's own repositories. A package manager carries on without a third-party one."""
    named = {repositories.bare_url(each.url) for each in vendors}
    for each in manager_of(node).site_repositories():
        if repositories.bare_url(each.url) not in named:
            proxy = each.proxy or _proxy_for(node, each.url)
            yield Endpoint(each.title, each.probe, proxy, f"correct {each.path}", vital=each.vital)


def _registries(node: Node, mirrored: bool) -> Iterator[Endpoint]:
    settings, engine, facts = node.settings, engine_in_use(node), node.facts
    copy = facts.engines.docker.image if engine == "docker" else None
    tests = bool(facts.gpus) and engine in TITLES and not (copy and copy.exact)
    # Of the other engines, and of a platform's images, the survey does not say what is there.
    pulls = tests and (engine == "docker" or is_missing(facts, engine))
    images = [(settings.test_image, pulls, "provision_test_image")] if tests else []
    for platform in platforms_of(settings):
        images += [(image, False, "the image's setting") for image in platform.images(settings)]
    for image, vital, setting in images:
        registry = full_name(image).partition("/")[0]
        url = f"https://{'registry-1.docker.io' if registry == 'docker.io' else registry}/v2/"
        own = next(iter(facts.engines.proxies.values()), DIRECT)
        yield Endpoint(
            f"the registry of {image}",
            url,
            _proxy_for(node, url) if settings.proxy else own,
            f"point {setting} at a registry of your own, {BUNDLE}",
            vital=vital and not mirrored and (own == DIRECT or bool(settings.proxy)),
            registry=True,
        )


def _proxy_for(node: Node, url: str) -> str | None:
    if is_direct(node.settings, url) or host_of(url) in ("localhost", "127.0.0.1"):
        return DIRECT
    return proxy_url(node.settings) or (manager_of(node).own_proxy if node.system else None)


def judge(node: Node, endpoint: Endpoint, status: int | None, cause: str) -> Finding | None:
    """None if the endpoint is reachable. `status` is the HTTP status, if there was an answer."""
    answers = (200,) if endpoint.exact else (200, 400, 401, 404)
    is_bare_host = endpoint.url.count("/") == 3 and endpoint.url.startswith("https")
    if status in answers or (status == 403 and is_bare_host):
        return None
    said = f"HTTP status {status}" if status else cause.rstrip(".")
    url = redaction.hide(endpoint.url)
    message = f"The node cannot reach {endpoint.title} at {url}: {redaction.hide(said)}."
    finding = unreachable(node, url, message, endpoint.otherwise)
    # An engine, or a repository's entry, can have a CA or a login that the probe lacks.
    inconclusive = (
        bool(re.search("certificate|issuer|handshake|TLS|SSL", said)) and not endpoint.exact
    )
    inconclusive |= status == 407 and endpoint.proxy not in (None, proxy_url(node.settings))
    update: dict[str, object] = {"code": "registry-unreachable"} if endpoint.registry else {}
    if inconclusive or not endpoint.vital:
        update["severity"] = Severity.WARNING
    return support.blame_clock(finding.model_copy(update=update), node.facts.clock_offset)


def one_a_cause(judged: Mapping[Endpoint, Finding | None], causes: Sequence[str]) -> list[Finding]:
    """Report a server that does not answer only once, by its most severe finding."""
    kept: dict[tuple[str, str], Finding] = {}
    for (endpoint, finding), cause in zip(judged.items(), causes, strict=True):
        if finding is None:
            continue
        key = endpoint.url.split("/")[2] if cause else endpoint.url, finding.code
        if key not in kept or (has_error([finding]) and not has_error([kept[key]])):
            kept[key] = finding
    return list(kept.values())
