"""The settings of each platform, which `Settings` takes in."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from provisioner.settings.types import _text, _whole_number
from provisioner.value import Value

Port = Annotated[int, Field(ge=1, le=65535), BeforeValidator(_whole_number)]


def matching(pattern: str, expected: str) -> BeforeValidator:
    """For text that must match `pattern`. The message for any other is 'must be `expected`'."""
    return BeforeValidator(_text(pattern, expected))


class PlatformSettings(Value):
    """Each field's name starts with the platform's."""
