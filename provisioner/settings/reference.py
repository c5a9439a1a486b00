"""What the reference page and `provision explain` say of each setting."""

import ast
import inspect
import re
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel

from provisioner.settings.model import PREFIX, Settings
from provisioner.wording import listed

KINDS = {"boolean": "true or false", "string": "text", "object": "a mapping"}


@cache
def descriptions(model: type[BaseModel] = Settings) -> dict[str, str]:
    """The docstring under each field, as one line.

    pydantic could put them into the fields, but would read the sources at every start.
    """
    found = {}
    for each in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        (definition,) = ast.parse(inspect.getsource(each)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = " ".join(text.split())
    return found


def variables() -> list[str]:
    return [PREFIX + name for name in sorted(Settings.model_fields)]


def meaning_and_flag(name: str) -> tuple[str, str | None]:
    """Its description without links to the manual, and the flag that the last sentence names."""
    text = re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", descriptions()[name])
    match = re.fullmatch(r"(.*) The same as `([^`]*)`\.", text)
    return (match[1], match[2]) if match else (text, None)


def default(name: str) -> str:
    value = getattr(Settings(), name)
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    if value in (None, (), {}):
        return "none"
    return ", ".join(f"`{each}`" for each in (value if isinstance(value, tuple) else [value]))


def kind(name: str) -> str:
    """Its type or its choices, in words."""
    return _kind(Settings.model_json_schema()["properties"][name])


def _kind(schema: dict[str, Any]) -> str:
    match schema:
        case {"anyOf": choices}:
            return ", or ".join(_kind(each) for each in choices if each.get("type") != "null")
        case {"enum": words}:
            return listed((f"`{word}`" for word in words), "or", most=len(words))
        case {"type": "array", "items": item}:
            return f"a list, each item {_kind(item)}"
        case {"type": "integer", "minimum": least, "maximum": most}:
            return f"a whole number from {least} to {most}"
        case {"type": "integer"}:
            return "a whole number"
    return KINDS.get(schema.get("type", ""), "any value")
