"""The `docker` command, which some distributions package apart from the daemon."""

from provisioner.outcome import Disruption, Finding, error
from provisioner.planning.driver_parts import finishes_dpkg
from provisioner.planning.model import Draft, Node

CHANGE = "docker-client"
MISSING = "Docker's daemon is installed, but the node has no `docker` command."


def client_missing(fix: str) -> Finding:
    return error("docker-client-missing", MISSING, fix)


def add_client(node: Node, draft: Draft) -> None:
    """For a Docker that this plan installs. The daemon's package may only recommend its client."""
    needs = draft.needs
    for daemon, client in node.catalog.toolkit.docker_clients.items():
        if daemon in needs.install and not (
            client in needs.install or client in node.facts.packages
        ):
            needs.query.append(client)
            installs = node.offers.simulation("install").installs if node.offers else {}
            if installs.get(daemon) in (node.offered(client) or ()):
                needs.install[client] = None


def plan_client(node: Node, draft: Draft) -> None:
    """For a Docker that the node has."""
    facts, needs, clients = node.facts, draft.needs, node.catalog.toolkit.docker_clients
    if facts.engines.docker.client is not False:
        return
    by_hand = "Install the client from where dockerd came, or set provision_engine: none."
    daemon = next(filter(facts.version_of, clients), None)
    if daemon is None:
        draft.findings.append(client_missing(by_hand))
        return

    if clients[daemon] in facts.packages and finishes_dpkg(node):
        return  # which unpacks it again

    needs.query += (clients[daemon], daemon)
    package = daemon if node.offered(clients[daemon]) == () else clients[daemon]
    installed, offered = facts.version_of(package), node.offered(package)
    if installed and offered is not None and installed not in offered:
        draft.findings.append(client_missing(f"{package} {installed} is not offered. {by_hand}"))
        return
    matching = facts.version_of(daemon) if facts.version_of(daemon) in (offered or ()) else None
    needs.install[package] = installed or matching
    needs.reinstall = needs.reinstall or bool(installed)
    # The daemon's package restarts it.
    disruption = Disruption.RESTART if package == daemon else Disruption.NONE
    verb = "Reinstall" if installed else "Install"
    draft.change(CHANGE, f"{verb} {package}, for the `docker` command", disruption)
    draft.repair("docker-client-missing", MISSING, f"installs {package}")
