"""The site's proxy and certificate authorities."""

import re

from provisioner.outcome import Finding, error, warning
from provisioner.planning.model import Draft, Node, System
from provisioner.planning.packages.manager import manager_of
from provisioner.planning.packages.repositories import host_of, is_direct, vendor_repositories
from provisioner.settings.model import Settings
from provisioner.steps import File, Route
from provisioner.wording import listed

LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")


def proxy_url(settings: Settings) -> str | None:
    """With the placeholder of its login, if it has one."""
    if settings.proxy and settings.proxy_login:
        return settings.proxy.replace("://", f"://{settings.proxy_login}@", 1)
    return settings.proxy


def proxy_environment(settings: Settings) -> dict[str, str]:
    """Empty without a proxy. On the node, the login is URL-encoded and so can hold `%`."""
    url = proxy_url(settings)
    if url is None:
        return {}
    direct = ",".join(dict.fromkeys((*LOCAL_HOSTS, *settings.no_proxy)))
    return {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": direct}


def plan_site(node: Node, system: System, draft: Draft) -> None:
    _plan_authorities(node, system, draft)
    manager_of(node).drop_old_proxy(draft)
    draft.findings += (
        warning(
            "repo-list-invalid",
            f"{path} holds a web page, so apt reads no source at all and brings no updates.",
            f"Correct or delete {path} on the node.",
        )
        for path in node.facts.web_pages
    )
    url = proxy_url(node.settings)
    if url is None:
        return
    if manager_of(node).use_proxy(url, _direct_hosts(node), draft.needs):
        draft.change("site-proxy", f"Have {system.manager} use the proxy {node.settings.proxy}")
        if node.facts.site.package_proxy is None:
            draft.repair("proxy-missing", f"{system.manager} has no proxy.", "sets it")


def _direct_hosts(node: Node) -> tuple[str, ...]:
    """The hosts that bypass the proxy, each by name: apt and dnf cannot exempt a domain."""
    urls = (
        *(source.url for source in node.facts.sources),
        *(url for each in vendor_repositories(node) for url in (each.url, each.key_url)),
        node.settings.driver_runfile_url,
        node.settings.epel_url,
    )
    return tuple(sorted({host_of(url) for url in urls if is_direct(node.settings, url)} - {""}))


def _plan_authorities(node: Node, system: System, draft: Draft) -> None:
    """Write one file for each certificate: the tools that index them read no more from a file."""
    facts, needs, text = node.facts, draft.needs, node.settings.ca_certificate or ""
    stem = f"{system.family.traits.authorities}/provision-site-"
    blocks = re.findall(r"-----BEGIN.*?-----END CERTIFICATE-----\n", text, re.DOTALL)
    wanted = [File(path=f"{stem}{n}.crt", content=block) for n, block in enumerate(blocks, 1)]
    present = {path: own for path, own in facts.own_files.items() if path.startswith(stem)}
    surplus = sorted(present.keys() - {file.path for file in wanted})
    unread = any((own.modified or 0) > facts.site.trust_updated for own in present.values())
    if not (node.lacking(*wanted) or surplus or unread):
        return
    needs.files += node.lacking(*wanted)
    needs.discard += surplus
    manager_of(node).update_trust(bool(wanted), needs)
    summary = f"{'Trust' if wanted else 'Stop trusting'} the site's certificate authority"
    draft.change("site-ca", summary + (f": delete {listed(surplus)}" if surplus else ""))


def route(node: Node) -> Route:
    return Route(
        proxy=proxy_url(node.settings),
        direct=_direct_hosts(node),
        authorities=node.settings.ca_certificate,
    )


def unreachable(node: Node, url: str, message: str, otherwise: str) -> Finding:
    """The finding for a failed download, by its likeliest cause. `otherwise` ends the fix."""
    facts = node.facts
    elsewhere = facts.site.shell_proxy or next(iter(facts.engines.proxies.values()), None)
    has_proxy = node.settings.proxy or facts.site.package_proxy
    if re.search(r"certificate|issuer", message, re.IGNORECASE):
        remedy = "Give the site's certificate authority in provision_ca_certificate"
        if not facts.version_of("ca-certificates"):
            remedy = "Install ca-certificates on the node"
    elif re.search(r"\b407\b", message):
        remedy = "Give the proxy's user and password in provision_proxy_login"
    elif elsewhere and not has_proxy and not re.search(r"\b40\d\b|OpenPGP", message):
        return error(
            "proxy-missing",
            f"{message} Other programs on the node use the proxy {elsewhere}, but its package "
            "manager has none.",
            f"Set provision_proxy: {elsewhere}",
        )
    else:
        remedy = f"Check the node's route to {host_of(url) or url} and provision_proxy"
    return error("repo-unreachable", message, f"{remedy}, or {otherwise}.")
