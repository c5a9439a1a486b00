"""Set a key in an INI file that is the site's, in a way that can be undone."""

import os
import re
from typing import Optional

from provisioner.node import files
from provisioner.node.system import read, reveal

# With the key, the line above provision's assignment.
MARK = "# Set by provision: "
PROXY_MARK = MARK + "proxy"
# What starts a line that provision's has displaced.
EARLIER = "# Before provision: "
# The site's file was readable until provision put a login in it.
WAS_READABLE = "# Made private by provision\n"


def assign(path: str, section: str, key: str, value: Optional[str]) -> None:
    """With no value, what the section had before comes back."""
    old = read(path) or ""
    parts = re.split(r"(?m)^(\[.*\])[ \t]*$", old.replace(WAS_READABLE, ""))
    if f"[{section}]" not in parts:
        parts += [f"[{section}]", "\n"]
    at, assignment = parts.index(f"[{section}]") + 1, rf"{re.escape(key)} *=.*"
    body = re.sub(rf"\n{MARK}{key}(\n{assignment})?", "", parts[at])
    if value is not None:
        body = re.sub(rf"\n({assignment})", rf"\n{EARLIER}\1", body)
        body = f"\n{MARK}{key}\n{key}={value}{body}"
    else:
        body = re.sub(rf"\n{EARLIER}({assignment})", r"\n\1", body)
    parts[at] = body

    text = reveal("".join(parts))
    login = re.search(rf"{PROXY_MARK}\n.*://.*@", text) is not None
    readable = WAS_READABLE in old or not os.path.exists(path) or os.stat(path).st_mode & 0o4
    note = WAS_READABLE if login and readable else ""
    files.replace(path, (note + text).encode(), 0o644 if readable and not login else 0o600)
