"""Keep packages at a version, against unattended upgrades too: apt pins and dnf version locks."""

import re

from provisioner.outcome import warning
from provisioner.planning.model import Draft, Node
from provisioner.planning.repositories import HEADER
from provisioner.planning.steps import File
from provisioner.survey.site import LOCK_LIST

LOCK_PLUGIN = "python3-dnf-plugin-versionlock"


def hold(node: Node, draft: Draft, name: str, packages: tuple[str, ...], *versions: str) -> bool:
    """Keep packages at a version, given as patterns. Returns whether that is a change."""
    if node.uses_dnf:
        return _lock(node, draft, name, packages, versions[0])
    file = pin(name, " ".join(packages), *versions)
    draft.needs.pins.append(file)
    return bool(node.lacking(file))


def release(node: Node, draft: Draft, name: str) -> bool:
    """Drop the hold of that name. Returns whether there was one."""
    path, before = pin(name, "").path, _lock_list(node, draft)
    if path in node.facts.own_files:
        draft.needs.discard.append(path)
        return True
    after = _without_block(before, name)
    if after != before:
        _set_lock_list(draft, after)
    return after != before


def pin(name: str, packages: str, *versions: str) -> File:
    """`versions` are patterns, the most preferred first. Above 1000, apt takes no newer one."""
    highest = 1000 + len(versions)
    stanzas = (
        f"Package: {packages}\nPin: version {version}\nPin-Priority: {highest - rank}\n"
        for rank, version in enumerate(versions)
    )
    # apt takes the first pin that matches, in the order of the files' names.
    path = f"/etc/apt/preferences.d/00-provision-{name}.pref"
    return File(path=path, content=HEADER + "\n".join(stanzas))


def _lock(node: Node, draft: Draft, name: str, packages: tuple[str, ...], pattern: str) -> bool:
    """dnf has one list, which is the site's too. Its locks on other packages stay."""
    before = _lock_list(node, draft)
    version = re.sub(r"^\d+:|-.*", "", pattern)
    # Epoch, release and architecture are left open.
    locks = "".join(f"{package}-{version}-*.*\n" for package in packages)
    block = f"# provision: {name}\n{locks}# end\n"
    if block not in before:
        same_packages = rf"(?m)^({'|'.join(map(re.escape, packages))})-[\d*].*\n"
        _set_lock_list(draft, re.sub(same_packages, "", _without_block(before, name)) + block)

    lacks_plugin = not node.facts.version_of(LOCK_PLUGIN)
    if lacks_plugin:
        draft.needs.install[LOCK_PLUGIN] = None
    if not node.facts.site.honours_lock_list:
        draft.findings.append(
            warning(
                "version-locks-ignored",
                f"dnf does not read {LOCK_LIST}, so an upgrade can change the driver and toolkit.",
                "In /etc/dnf/plugins/versionlock.conf, set enabled = 1 and that locklist.",
            )
        )
    return lacks_plugin or block not in before


def _lock_list(node: Node, draft: Draft) -> str:
    """With this plan's locks so far."""
    own = node.facts.own_files.get(LOCK_LIST)
    planned = (file.content for file in draft.needs.pins if file.path == LOCK_LIST)
    text = next(planned, own.content if own else "")
    return text if text.endswith("\n") or not text else text + "\n"


def _set_lock_list(draft: Draft, text: str) -> None:
    others = [file for file in draft.needs.pins if file.path != LOCK_LIST]
    draft.needs.pins = [*others, File(path=LOCK_LIST, content=text)]


def _without_block(text: str, name: str) -> str:
    return re.sub(rf"(?ms)^# provision: {re.escape(name)}\n.*?^# end\n", "", text)
