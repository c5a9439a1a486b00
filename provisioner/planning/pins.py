"""apt pins. Above priority 1000 apt prefers a version to any newer one, when unattended too."""

from provisioner.planning.repositories import HEADER
from provisioner.planning.steps import File


def pin_path(name: str) -> str:
    """apt takes the first pin that matches, in the order of the files' names."""
    return f"/etc/apt/preferences.d/00-provision-{name}.pref"


def pin(name: str, packages: str, *versions: str) -> File:
    """`versions` are patterns, the most preferred first."""
    highest = 1000 + len(versions)
    stanzas = (
        f"Package: {packages}\nPin: version {version}\nPin-Priority: {highest - rank}\n"
        for rank, version in enumerate(versions)
    )
    return File(path=pin_path(name), content=HEADER + "\n".join(stanzas))
