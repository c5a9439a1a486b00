"""Write and remove a step's files in one round trip."""

from __future__ import annotations

import base64
import contextlib
import os
import tempfile
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: files
short_description: Write and remove a step's files
description:
  - Each file is replaced in one step, and its folder is made if need be.
author: The provision maintainers
options:
  write:
    description: The files, each with a path, a content, a mode and whether the content is base64.
    type: list
    elements: dict
    default: []
  remove:
    description: Files that must not exist.
    type: list
    elements: path
    default: []
  secrets:
    description: What placeholders in the contents stand for. The action plugin gives these.
    type: list
    elements: dict
    default: []
"""


def content_of(file: dict[str, Any], secrets: list[dict[str, str]]) -> bytes:
    text: str = file["content"]
    for secret in secrets:
        text = text.replace(secret["placeholder"], secret["value"])
    return base64.b64decode(text) if file.get("base64") else text.encode()


def is_current(path: str, content: bytes, mode: int) -> bool:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read() == content and os.stat(path).st_mode & 0o7777 == mode
    return False


def replace(module: AnsibleModule, path: str, content: bytes, mode: int) -> None:
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder, prefix=".provision-", delete=False) as draft:
        module.add_cleanup_file(draft.name)
        draft.write(content)
    os.chmod(draft.name, mode)
    # Where SELinux is on, the label that belongs to the path.
    module.set_context_if_different(draft.name, module.selinux_default_context(path), False)
    os.replace(draft.name, path)


def main() -> None:
    secret = {"placeholder": {"type": "str"}, "value": {"type": "str", "no_log": True}}
    module = AnsibleModule(
        argument_spec={
            "write": {"type": "list", "elements": "dict", "default": []},
            "remove": {"type": "list", "elements": "path", "default": []},
            "secrets": {
                "type": "list",
                "elements": "dict",
                "default": [],
                "options": secret,
                "no_log": False,
            },
        },
        supports_check_mode=True,
    )
    os.umask(0o022)
    changed = []
    try:
        for file in module.params["write"]:
            path, mode = os.path.realpath(file["path"]), int(file["mode"], 8)
            content = content_of(file, module.params["secrets"])
            if not is_current(path, content, mode):
                changed.append(path)
                if not module.check_mode:
                    replace(module, path, content, mode)
        for path in filter(os.path.lexists, module.params["remove"]):
            changed.append(path)
            if not module.check_mode:
                os.unlink(path)
    except OSError as failure:
        module.fail_json(msg=f"{path} cannot be changed: {failure.strerror}")
    module.exit_json(changed=bool(changed), paths=changed)


if __name__ == "__main__":
    main()
