"""Keep a release's pods to the inventory's nodes.

The chart's only means is `resources.gputype`, which selects nodes by their label `gputype`.
"""

import hashlib

from provisioner.outcome import error
from provisioner.planning.model import Draft
from provisioner.planning.platforms.wmlce_sight import ReleaseSight, Team
from provisioner.planning.platforms.wmlce_values import leaves
from provisioner.settings.model import Settings
from provisioner.wording import host_ranges

LABEL = "gputype"
VALUE = f"resources.{LABEL}"


def selector(settings: Settings, team: Team, sight: ReleaseSight) -> str | None:
    """The label's value. None leaves the release as it is."""
    given = dict(leaves(settings.wmlce_values))
    if VALUE in given:
        return str(given[VALUE]) if given[VALUE] else None
    if sight.release and (has := dict(leaves(sight.release.values)).get(VALUE)):
        return str(has)
    if sight.release and team.unseen:  # the pods of nodes that get no label could not start again
        return None
    digest = hashlib.sha256(f"{settings.wmlce_namespace}/{settings.wmlce_release}".encode())
    own = f"provision-{settings.wmlce_release[:40]}-{digest.hexdigest()[:8]}"
    return min((sight.gputypes[name] for name in team.names if name in sight.gputypes), default=own)


def plan_label(
    name: str, value: str, team: Team, sight: ReleaseSight, draft: Draft
) -> dict[str, str]:
    """The labels for the cluster's node `name`. One that someone else has set is never changed."""
    others = [n for n in team.names if sight.gputypes.get(n, value) != value]
    strangers = [n for n, has in sight.gputypes.items() if has == value and n not in team.inventory]
    if others:
        problem = f"{host_ranges(others)} would get none, for a label of another value"
        how = f"Give the release's nodes one value of {LABEL}, or none"
    elif len(strangers) > team.unseen:
        problem = f"{host_ranges(strangers)} could get one from outside the inventory"
        how = f"Add that to the inventory, or run `kubectl label node {strangers[0]} {LABEL}-`"
    elif name in sight.gputypes:
        return {}
    else:
        summary = f"Label the node {name} with {LABEL}={value}, by which the pods find their nodes"
        draft.change("wmlce-label", summary)
        return {LABEL: value}
    draft.findings.append(
        error(
            "wmlce-placement",
            f"The release's pods go to the nodes with {LABEL}={value}, so {problem}.",
            f'{how}. To let the pods go to any node, set {VALUE} to "" in provision_wmlce_values.',
        )
    )
    return {}
