"""Read the files under standins/, with their @PLACEHOLDERS@ filled in."""

import re
from collections.abc import Mapping
from pathlib import Path

from .shell import STANDINS, write


def fill(text: str, values: Mapping[str, object]) -> str:
    return re.sub(r"@([A-Z_]+)@", lambda match: str(values[match[1]]), text)


def files_under(folder: Path) -> list[Path]:
    """Sorted, and without what tools leave behind."""
    return sorted(p for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts)


def text(name: str, **values: object) -> str:
    return fill((STANDINS / name).read_text(), values)


def tree(name: str, **values: object) -> dict[str, bytes]:
    """A folder's files by relative path. Paths may hold placeholders too."""
    top = STANDINS / name
    return {
        fill(str(path.relative_to(top)), values): fill(path.read_text(), values).encode()
        for path in files_under(top)
    }


def mode_of(content: bytes) -> int:
    return 0o755 if content.startswith(b"#!") else 0o644


def install(name: str, root: Path, **values: object) -> None:
    for path, content in tree(name, **values).items():
        write(root / path, content, mode_of(content))
