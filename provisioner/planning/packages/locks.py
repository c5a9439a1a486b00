"""dnf's version locks, which share one list with the site's own."""

import re

from provisioner.outcome import error
from provisioner.planning.model import Draft, Node
from provisioner.steps import Edit, File
from provisioner.survey.dnf import parse_ini
from provisioner.survey.site import LOCK_LIST

LOCK_PLUGIN = "python3-dnf-plugin-versionlock"
LOCK_CONFIG = "/etc/dnf/plugins/versionlock.conf"
ENABLE = "version-locks-enable"


def lock(
    node: Node, draft: Draft, name: str, locks: list[str], replacing: tuple[str, ...] = ()
) -> bool:
    """Write a named block of locks. Returns whether that is a change.

    The site's locks stay, except those on the packages in `replacing`.
    """
    before = _lock_list(node, draft)
    block = "\n".join((f"# provision: {name}", *locks, "# end\n"))
    if block not in before:
        same_packages = rf"(?m)^({'|'.join(map(re.escape, replacing))})-[\d*].*\n"
        _set_lock_list(draft, re.sub(same_packages, "", _without_block(before, name)) + block)

    lacks_plugin = not node.facts.version_of(LOCK_PLUGIN)
    if lacks_plugin:
        draft.needs.install[LOCK_PLUGIN] = None
    if not node.facts.site.honours_lock_list:
        _honour_locks(node, draft)
    return lacks_plugin or block not in before


def _honour_locks(node: Node, draft: Draft) -> None:
    """Turn the plugin on, unless that would wake the site's own locks or it reads another list."""
    config = node.facts.own_files[LOCK_CONFIG].content
    if parse_ini(config).get("main", {}).get("locklist", LOCK_LIST) != LOCK_LIST:
        cause = f"dnf's versionlock plugin reads another list than {LOCK_LIST}"
    elif site_locks(node, r"[^#\s]\S*"):
        cause = f"dnf's versionlock plugin is off, and {LOCK_LIST} has locks of the site's own"
    else:
        if not draft.plans(ENABLE):
            edit = Edit(path=LOCK_CONFIG, section="main", key="enabled", value="1")
            draft.needs.edits.append(edit)
            draft.change(ENABLE, f"Turn on dnf's versionlock plugin in {LOCK_CONFIG}")
        return
    message = f"{cause}. So any OS update could change the driver, or bring a kernel without it."
    fix = f"In {LOCK_CONFIG}, set enabled = 1 and that locklist, with the locks that are to count."
    draft.findings.append(error("version-locks-ignored", message, fix))


def own_locks(node: Node, draft: Draft, name: str) -> str:
    return "".join(re.findall(_block(name), _lock_list(node, draft)))


def site_locks(node: Node, packages: str) -> bool:
    """Whether the site has a lock of its own on a package whose name matches."""
    own = node.facts.own_files.get(LOCK_LIST)
    text = re.sub(_block(r"\S+"), "", own.content if own else "")
    return re.search(rf"(?m)^(\d+:)?{packages}-[\d*]", text) is not None


def _lock_list(node: Node, draft: Draft) -> str:
    """The list as this plan has left it so far."""
    own = node.facts.own_files.get(LOCK_LIST)
    planned = (file.content for file in draft.needs.pins if file.path == LOCK_LIST)
    text = next(planned, own.content if own else "")
    return text if text.endswith("\n") or not text else text + "\n"


def _set_lock_list(draft: Draft, text: str) -> None:
    others = [file for file in draft.needs.pins if file.path != LOCK_LIST]
    draft.needs.pins = [*others, File(path=LOCK_LIST, content=text)]


def _without_block(text: str, name: str) -> str:
    return re.sub(_block(re.escape(name)), "", text)


def _block(name: str) -> str:
    return rf"(?m)^# provision: {name}\n(?:(?!# provision: ).*\n)*?# end\n"


def unlock(node: Node, draft: Draft, name: str) -> bool:
    """Returns whether there were locks of that name."""
    before = _lock_list(node, draft)
    after = _without_block(before, name)
    if after != before:
        _set_lock_list(draft, after)
    return after != before
