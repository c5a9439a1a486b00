"""Add the NVIDIA runtime to containerd's config, on the node: the files can hold secrets.

The text is edited where containerd reads it, so comments and settings stay. A drop-in would not
do: before containerd 2.1 it replaces the plugin's whole section, and hides every later edit.
"""

from __future__ import annotations

import glob
import os
import re
import shutil

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: containerd_config
short_description: Add the NVIDIA runtime and CDI to containerd's config
description:
  - Enables the CRI plugin, and keeps a backup of each file that it edits.
  - Restores the files unless containerd's merged config then has the runtime and has lost nothing.
author: The provision maintainers
options:
  path:
    description: The main config file.
    type: path
    required: true
  runtime:
    description: The program of the runtime nvidia. One that the config names already stays.
    type: path
    required: true
"""

# By config version. Later versions are like the third.
PLUGINS = {1: "cri", 2: "io.containerd.grpc.v1.cri", 3: "io.containerd.cri.v1.runtime"}
TABLE = re.compile(r"^[ \t]*\[\[?([^][,=\n]+)\]\]?[ \t]*(?:#.*)?$", re.MULTILINE)
EMPTY = ('""', "''", "[]", "0", "false")


class ConfigError(Exception):
    pass


def key_of(name: str) -> tuple[str, ...]:
    return tuple("".join(part) for part in re.findall(r""""([^"]*)"|'([^']*)'|([\w-]+)""", name))


def sections(text: str) -> dict[tuple[str, ...], tuple[int, int]]:
    """Where the lines of each table start and end. The top level is ()."""
    heads = list(TABLE.finditer(text))
    ends = [*(head.start() for head in heads), len(text)]
    tables = {key_of(head[1]): (head.end() + 1, ends[n]) for n, head in enumerate(heads, 1)}
    return {(): (0, ends[0]), **tables}


def values(text: str) -> dict[tuple[str, ...], str]:
    """The settings that take one line, as all do in a dump."""
    return {
        (*table, *key_of(name)): value.strip()
        for table, (start, end) in sections(text).items()
        for name, value in re.findall(r"^[ \t]*([^#=\n]+)=(.*)", text[start:end], re.MULTILINE)
    }


def with_value(text: str, key: tuple[str, ...], value: str) -> str:
    *table, name = key
    if tuple(table) not in sections(text):
        parts = (f'"{part}"' if "." in part else part for part in table)
        text += f"\n[{'.'.join(parts)}]\n"
    start, end = sections(text)[tuple(table)]
    old = re.compile(rf"^([ \t]*{name}[ \t]*=[ \t]*)[^#\n]*[^#\s]", re.MULTILINE)
    match = old.search(text, start, end)
    if match:
        return f"{text[: match.end(1)]}{value}{text[match.end() :]}"
    return f"{text[:start]}{'  ' if table else ''}{name} = {value}\n{text[start:]}"


def top_level_list(text: str, name: str) -> re.Match[str] | None:
    pattern = re.compile(rf"^[ \t]*{name}[ \t]*=[ \t]*\[((?:#.*\n|[^]#])*)\]", re.MULTILINE)
    return pattern.search(text, *sections(text)[()])


def with_cri_enabled(text: str) -> str:
    match = top_level_list(text, "disabled_plugins")
    if match is None:
        return text
    rest = re.sub(r"""["'](cri|io\.containerd\.grpc\.v1\.cri)["'][ \t]*,?[ \t]*""", "", match[1])
    return text[: match.start(1)] + rest + text[match.end(1) :]


def version_of(text: str) -> int:
    match = re.match(r"\d+", values(text).get(("version",), ""))
    return int(match[0]) if match else 0


def loaded_files(path: str) -> dict[str, str]:
    """The config and its imports, in the order in which containerd loads them."""
    texts: dict[str, str] = {}
    pending = [path]
    for each in pending:
        if each in texts or not (each == path or os.path.isfile(each)):
            continue
        text = ""
        if os.path.exists(each):
            with open(each, encoding="utf-8", errors="surrogateescape") as file:
                text = file.read()
        texts[each] = text if text.endswith("\n") or not text else text + "\n"
        imports = top_level_list(text, "imports")
        listed = re.sub("#.*", "", imports[1]) if imports else ""
        for pattern in re.findall(r"""["']([^"']+)["']""", listed):
            pending += sorted(glob.glob(os.path.join(os.path.dirname(each), pattern)))
    return texts


def plugin_of(version: int) -> tuple[str, ...]:
    return ("plugins", PLUGINS[min(max(version, 1), 3)])


def edited(texts: dict[str, str], dump: str, runtime: str) -> dict[str, str]:
    """The files' new texts. The first is the main one."""
    texts = {path: with_cri_enabled(text) for path, text in texts.items()}
    main = next(iter(texts))
    if all(value == "[]" for value in values(texts[main]).values()) and len(texts) == 1:
        # No config, or the one that containerd.io ships: both would count as version 1.
        # At most 3, which every containerd 2 reads: its package may be rolled back.
        texts[main] = with_value(texts[main], ("version",), str(min(version_of(dump), 3)))

    def plugin_in(path: str) -> tuple[str, ...]:
        return plugin_of(version_of(texts[path]) or version_of(texts[main]))

    # The last file with the plugin's section has the last word.
    having = [p for p, text in texts.items() if plugin_in(p) in (k[:2] for k in sections(text))]
    target = (main, *having)[-1]
    plugin, text = plugin_in(target), texts[target]
    dumped = plugin_of(version_of(dump))
    now = {key[2:]: value for key, value in values(dump).items() if key[:2] == dumped}

    def settings_of(name: str) -> dict[tuple[str, ...], str]:
        start = ("containerd", "runtimes", name)
        return {key[3:]: v for key, v in now.items() if key[:3] == start and v not in EMPTY}

    nvidia = settings_of("nvidia")
    if ("options", "BinaryName") not in nvidia:
        # Like runc in all else, so that both use one cgroup driver.
        default = now.get(("containerd", "default_runtime_name"), "runc").strip("\"'")
        runc = {("runtime_type",): '"io.containerd.runc.v2"', **settings_of("runc")}
        runtimes = {"nvidia": {**runc, **nvidia, ("options", "BinaryName"): f'"{runtime}"'}}
        # containerd 1 forgets its built-in runc as soon as a file names any runtime.
        named = any(key[:4] == (*plugin, "containerd", "runtimes") for key in sections(text))
        if default == "runc" and not named:
            runtimes = {"runc": runc, **runtimes}
        for name, settings in runtimes.items():
            for key, value in settings.items():
                text = with_value(text, (*plugin, "containerd", "runtimes", name, *key), value)
    if now.get(("enable_cdi",)) != "true":
        text = with_value(text, (*plugin, "enable_cdi"), "true")
    return {**texts, target: text}


def check(before: str, after: str) -> None:
    old, new = values(before), values(after)
    program = (*plugin_of(version_of(after)), "containerd", "runtimes", "nvidia", "options")
    if new.get((*program, "BinaryName"), '""') in EMPTY:
        raise ConfigError("its merged config would still lack the runtime")
    lost = [
        ".".join(key)
        for key, value in old.items()
        if value not in EMPTY
        and key not in (("disabled_plugins",), ("imports",))
        and new.get(key) != value
    ]
    if lost:
        raise ConfigError(f"that would change {', '.join(lost[:3])}")


def dumped_config(module: AnsibleModule, path: str) -> str:
    containerd = module.get_bin_path("containerd", required=True)
    verb = "dump" if os.path.exists(path) else "default"
    status, stdout, stderr = module.run_command([containerd, "--config", path, "config", verb])
    if status != 0:
        raise ConfigError("".join(stderr.strip().splitlines()[-1:]))
    return str(stdout)


def write(module: AnsibleModule, path: str, text: str) -> dict[str, str]:
    path = os.path.realpath(path)
    folder, name = os.path.split(path)
    os.makedirs(folder, mode=0o755, exist_ok=True)
    # Always this name, which no program reads: a run replaces the draft of a killed one.
    with open(f"{folder}/.{name}.provision~", "wb") as candidate:
        os.fchmod(candidate.fileno(), 0o600)
        module.add_cleanup_file(candidate.name)
        candidate.write(text.encode(errors="surrogateescape"))
        candidate.flush()
        os.fsync(candidate.fileno())
    backup = f"{path}.provision~" if os.path.exists(path) else ""
    if backup:
        module.preserved_copy(path, backup)
    module.atomic_move(candidate.name, path)
    return {"path": path, "backup_file": backup}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "path": {"type": "path", "required": True},
            "runtime": {"type": "path", "required": True},
        },
        supports_check_mode=True,
    )
    path, edits = module.params["path"], []
    try:
        texts, before = loaded_files(path), dumped_config(module, path)
        wanted = edited(texts, before, module.params["runtime"])
        if wanted == texts or module.check_mode:
            module.exit_json(changed=wanted != texts, edits=[])
        for each, text in wanted.items():
            if text != texts[each]:
                edits.append(write(module, each, text))
        check(before, dumped_config(module, path))
    except (ConfigError, OSError) as failure:
        for edit in edits:
            if edit["backup_file"]:
                shutil.move(edit["backup_file"], edit["path"])
            else:
                os.unlink(edit["path"])
        module.fail_json(
            msg=f"containerd's config cannot take the nvidia runtime, and is as it was: {failure}"
        )
    module.exit_json(changed=True, edits=edits)


if __name__ == "__main__":
    main()
