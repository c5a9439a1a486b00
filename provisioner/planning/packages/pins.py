"""apt's pins, in files of provision's own."""

from provisioner.planning.model import Draft, Node
from provisioner.steps import HEADER, File


def pin(name: str, packages: str, *versions: str) -> File:
    """`versions` are patterns, the most preferred first. Above 1000, apt takes no newer one."""
    highest = 1000 + len(versions)
    stanzas = (
        stanza(packages, f"version {version}", highest - rank)
        for rank, version in enumerate(versions)
    )
    return File(path=path_of(name), content=HEADER + "\n".join(stanzas))


def stanza(packages: str, which: str, priority: int) -> str:
    return f"Package: {packages}\nPin: {which}\nPin-Priority: {priority}\n"


def path_of(name: str) -> str:
    """apt takes the first pin that matches, in the order of the files' names."""
    return f"/etc/apt/preferences.d/00-provision-{name}.pref"


# Below the 100 of what is installed, so that apt takes from there only what nobody else has.
GUARD = File(
    path=path_of("vendor"),
    content=f"{HEADER}Package: *\nPin: release l=NVIDIA CUDA\nPin-Priority: 99\n",
)


def add_pin(node: Node, file: File, draft: Draft) -> bool:
    """Returns whether that is a change."""
    draft.needs.pins.append(file)
    return bool(node.lacking(file))
