"""The site's proxy, for an engine's daemon."""

from provisioner.outcome import warning
from provisioner.planning.model import Draft, Node
from provisioner.planning.repositories import HEADER
from provisioner.planning.site import proxy_environment
from provisioner.planning.steps import File
from provisioner.survey.facts import Facts
from provisioner.survey.sections.engines import Process


def proxy_paths(unit: str) -> tuple[str, str]:
    """The variables, and the drop-in that reads them."""
    stem = f"/etc/systemd/system/{unit}.d/provision-proxy"
    return f"{stem}.env", f"{stem}.conf"


def plan_daemon_proxy(
    node: Node, title: str, unit: str, prefix: str, process: Process | None, draft: Draft
) -> tuple[tuple[File, ...], bool]:
    """The files to write, and whether the running daemon has other values."""
    wanted = proxy_environment(node.settings)
    if not wanted:
        if process:
            warn_of_missing_proxy(node, title, draft)
        return (), False
    lacks = process is not None and process.proxy != wanted
    if lacks:
        name_missing_proxy(node, title, draft)
    # Not Environment=, which `systemctl show` tells every user.
    environment, drop_in = proxy_paths(unit)
    variables = File(
        path=environment,
        content=HEADER + "".join(f"{prefix}{name}={value}\n" for name, value in wanted.items()),
        mode="0600" if node.settings.proxy_login else "0644",
    )
    content = f"{HEADER}[Service]\nEnvironmentFile={variables.path}\n"
    return node.lacking(variables, File(path=drop_in, content=content)), lacks


def name_missing_proxy(node: Node, title: str, draft: Draft) -> None:
    if title not in node.facts.engines.proxies:
        message = f"{title} has no proxy, so its pulls can time out."
        draft.repair("proxy-missing", message, f"gives {title} provision_proxy")


def proxy_elsewhere(facts: Facts, title: str) -> tuple[str, str] | None:
    """Who has a proxy, and which, if this engine has none."""
    proxies = facts.engines.proxies
    return None if title in proxies else next(iter(proxies.items()), None)


def warn_of_missing_proxy(node: Node, title: str, draft: Draft) -> None:
    if found := proxy_elsewhere(node.facts, title):
        draft.findings.append(
            warning(
                "proxy-missing",
                f"{found[0]} has a proxy and {title} has none, so its pulls can time out.",
                f"If registries lie behind it, set provision_proxy: {found[1]}",
            )
        )
