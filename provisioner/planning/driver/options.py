"""The modules' options: in a file for modprobe, and in effect."""

import difflib
import re
from collections.abc import Iterator

from provisioner.checks.unserved import MEMORY_MODE, memory_not_movable
from provisioner.node.module import LOADED_WITH, MODULE_NAMES
from provisioner.outcome import Finding, error, warning
from provisioner.planning.model import Draft, Node
from provisioner.steps import HEADER, File
from provisioner.wording import listed

PATH = "/etc/modprobe.d/provision-options.conf"
CHANGE = "driver-options"
NUMERIC = ("int", "uint", "long", "ulong")


def gives_memory_to_kernel(node: Node) -> bool:
    facts = node.facts
    mode = node.settings.module_options.get(MEMORY_MODE) or facts.module.in_effect.get(MEMORY_MODE)
    return mode != "driver" and any(
        node.catalog.fabric.is_on_grace(g.device_id) for g in facts.gpus
    )


def plan_options(node: Node, distro: bool, replaced: bool, draft: Draft) -> tuple[str, ...]:
    """Returns the files to remove. `replaced` says that another driver takes this one's place."""
    facts, wanted = node.facts, node.settings.module_options
    written = facts.own_files[PATH].content if PATH in facts.own_files else None
    names = MODULE_NAMES if distro and facts.os.id == "debian" else ("nvidia",)
    lines = (
        f"options {module}{'-uvm' if name.startswith('uvm_') else ''} {name}={value}\n"
        for module in names
        for name, value in sorted(wanted.items())
    )
    files = node.lacking(File(path=PATH, content=HEADER + "".join(lines))) if wanted else ()
    remove = (PATH,) if written is not None and not wanted else ()
    note = facts.own_files.get(LOADED_WITH)
    loaded_with = note.content if note else written or HEADER
    if files or remove:
        words = listed(f"{name}={value}" for name, value in wanted.items())
        draft.change(
            CHANGE, f"Set the module options {words}" if files else "Drop the module options"
        )
        if facts.driver.loaded and not note:
            draft.needs.files.append(File(path=LOADED_WITH, content=loaded_with))
        # Early, since a package can load the module as soon as it is built.
        draft.needs.files += files

    draft.findings.extend(_clashes(node))
    if not replaced:
        unknown = [n for n in wanted if (known := _parameters(node, n)) and n not in known]
        draft.findings.extend(_check_against_module(node, unknown))
        if facts.driver.loaded:
            before = dict(re.findall(r"^options \S+ (\w+)=(\S*)", loaded_with, re.MULTILINE))
            _plan_effect(node, before, unknown, draft)
    return (*remove, LOADED_WITH) if note and not facts.driver.loaded else remove


def _number(text: str) -> int | None:
    """As the kernel reads a parameter, and as the driver prints it: in 32 bits, with no sign."""
    text = {"Y": "1", "N": "0"}.get(text, text)
    match = re.fullmatch(r"[+-]?(?:(0[xX][0-9a-fA-F]{1,16})|(0[0-7]{0,22})|[1-9][0-9]{0,19})", text)
    return int(text, 16 if match[1] else 8 if match[2] else 10) % 2**32 if match else None


def _same(one: str, other: str) -> bool:
    return one == other or (_number(one) is not None and _number(one) == _number(other))


def _parameters(node: Node, name: str) -> dict[str, str]:
    """The options, with their types, of the module that `name` goes to. Empty if not known."""
    module = node.facts.module
    if name.startswith("uvm_"):
        return {each: "" for each in module.in_effect if each.startswith("uvm_")}
    return module.parameters.get(node.facts.kernels.running, {})


def _check_against_module(node: Node, unknown: list[str]) -> Iterator[Finding]:
    for name, value in node.settings.module_options.items():
        known = _parameters(node, name)
        if name in unknown:
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
            yield warning(
                "module-option-unknown",
                f"This driver has no option {name}, so the kernel ignores it.",
                f"Did you mean {nearest[0]}?"
                if nearest
                else "Remove it from provision_module_options.",
            )
        elif known.get(name) in NUMERIC and (value in ("Y", "N") or _number(value) is None):
            yield error(
                "module-option-invalid",
                f"{name} takes a number. With {value} the module would not load.",
                "Correct it in provision_module_options.",
            )


def _clashes(node: Node) -> Iterator[Finding]:
    """modprobe reads its files in the order of their names, then the kernel's command line."""
    for option in node.facts.module.configured:
        value = node.settings.module_options.get(option.name)
        if value is None or option.place == PATH or _same(value, option.value):
            continue
        at_boot = option.place == "/proc/cmdline"
        wins = at_boot or option.place.rpartition("/")[2] > PATH.rpartition("/")[2]
        if wins or option.place.startswith("/etc/"):  # the others hold a package's defaults
            place = "The kernel's command line" if at_boot else option.place
            yield (error if wins else warning)(
                "module-option-conflict",
                f"{place} sets {option.name}={option.value}, which "
                f"{'overrides' if wins else 'is overridden by'} the setting's {value}.",
                "Remove it there, or from provision_module_options.",
            )


def _plan_effect(node: Node, before: dict[str, str], unknown: list[str], draft: Draft) -> None:
    """Ask for a reload if the loaded module does not have the wanted options."""
    wanted, in_effect = node.settings.module_options, node.facts.module.in_effect
    due = []
    for name in sorted({*wanted, *before} - {*unknown}):
        value, old, seen = wanted.get(name), before.get(name), in_effect.get(name)
        if value is None:
            known = _parameters(node, name)
            lingers = _same(old or "", seen) if seen is not None else not known or name in known
            due += [name] if lingers else []
        elif seen is not None and _same(value, seen):
            continue
        elif old is None or not _same(value, old):
            due.append(name)
        elif seen is not None:
            draft.findings.append(
                warning(
                    "module-option-ignored",
                    f"The loaded module reports {name}={seen}, though its options file says "
                    f"{value}.",
                    "If the file was changed by hand, or an option that overrode it was removed, "
                    "reboot. Otherwise this driver or GPU does not take that value.",
                )
            )
    if due:
        draft.reload_reasons.append(f"load the module with the new {listed(due, most=3)}")


def plan_second_start(node: Node, draft: Draft) -> bool:
    """Reload a driver that failed to start a GPU on Grace, whose memory was not movable.

    Returns whether that is the case.
    """
    facts = node.facts
    lacks_gpus = facts.driver.loaded is not None and len(facts.smi_gpus) < len(facts.gpus)
    wrong = memory_not_movable(facts) if lacks_gpus and gives_memory_to_kernel(node) else None
    if wrong:
        draft.reload_reasons.append("start the GPUs with their memory")
        how = "sets that, now and at every boot, and loads the driver anew"
        draft.repair(wrong.code, wrong.message, how)
    return wrong is not None
