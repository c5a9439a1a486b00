"""apt pins. Above priority 1000 apt prefers a version to any newer one, when unattended too."""

from provisioner.planning.model import Draft, Node
from provisioner.planning.repositories import HEADER
from provisioner.planning.steps import File


def hold(node: Node, draft: Draft, name: str, packages: tuple[str, ...], *versions: str) -> bool:
    """Keep packages at a version, given as patterns. Returns whether that is a change."""
    file = pin(name, " ".join(packages), *versions)
    draft.needs.pins.append(file)
    return bool(node.lacking(file))


def pin(name: str, packages: str, *versions: str) -> File:
    """`versions` are patterns, the most preferred first."""
    highest = 1000 + len(versions)
    stanzas = (
        f"Package: {packages}\nPin: version {version}\nPin-Priority: {highest - rank}\n"
        for rank, version in enumerate(versions)
    )
    # apt takes the first pin that matches, in the order of the files' names.
    path = f"/etc/apt/preferences.d/00-provision-{name}.pref"
    return File(path=path, content=HEADER + "\n".join(stanzas))
