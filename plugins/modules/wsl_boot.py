"""Put a script into WSL's boot command, on the node: the command can hold secrets."""

from __future__ import annotations

import contextlib
import os
import re

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: wsl_boot
short_description: Have WSL run a script when the distribution starts
description:
  - Keeps every line of the file. A boot command that is there runs after the script.
author: The provision maintainers
options:
  path:
    description: WSL's config file.
    type: path
    default: /etc/wsl.conf
  script:
    description: The script's path.
    type: str
    required: true
"""


def with_script(text: str, script: str) -> str:
    """WSL takes the first `command` of [boot], drops its quotes, and gives it to sh."""
    end = "\r\n" if "\r\n" in text else "\n"
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    section, heading = "", None
    for number, line in enumerate(lines):
        named = re.match(r"[ \t]*\[(\w+)\]", line)
        section = named[1].lower() if named else section
        if named and section == "boot" and heading is None:
            heading = number
        command = re.match(r"(?i)([ \t]*command[ \t]*=[ \t]*)([^#\r\n]*)", line)
        if section == "boot" and command:
            if script not in command[2]:
                joint = "; " if command[2].strip() else (" " if "#" in line else "")
                lines[number] = command[1] + script + joint + line[command.end(1) :]
            return "".join(lines)
    if lines and not lines[-1].endswith("\n"):
        lines[-1] += end
    if heading is None:
        heading = len(lines)
        lines.append(f"[boot]{end}")
    lines.insert(heading + 1, f"command = {script}{end}")
    return "".join(lines)


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "path": {"type": "path", "default": "/etc/wsl.conf"},
            "script": {"type": "str", "required": True},
        },
        supports_check_mode=True,
    )
    path, text = os.path.realpath(module.params["path"]), ""
    # Latin-1 gives every byte back as it was.
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        text = file.read().decode("latin-1")
    if "\0" in text:
        module.fail_json(msg=f"{path} was left as it is: WSL cannot read UTF-16. Save it as UTF-8.")
    wanted = with_script(text, module.params["script"])
    if wanted != text and not module.check_mode:
        folder, name = os.path.split(path)
        with open(f"{folder}/.{name}.provision~", "wb") as draft:
            module.add_cleanup_file(draft.name)
            draft.write(wanted.encode("latin-1"))
            draft.flush()
            os.fsync(draft.fileno())
        module.atomic_move(draft.name, path)
    module.exit_json(changed=wanted != text)


if __name__ == "__main__":
    main()
