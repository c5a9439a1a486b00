"""The settings of the framework checks."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from provisioner.settings import types
from provisioner.settings.platforms import PlatformSettings

Framework = Literal["tensorflow", "pytorch", "resnet"]


def _pairs(value: object) -> object:
    """`-e` and INI give a mapping as 'a=b,c=d'."""
    if isinstance(value, str):
        words = filter(None, map(str.strip, value.split(",")))
        value = dict(word.partition("=")[::2] for word in words)
    if not isinstance(value, dict) or not all(value.values()):
        raise ValueError("must give each check its image, as {pytorch: registry.example/torch:1}")
    return {str(name).strip().lower(): image for name, image in value.items()}


class FrameworksSettings(PlatformSettings):
    frameworks: Annotated[dict[Framework, types.ImageName], BeforeValidator(_pairs)] = Field(
        default_factory=dict
    )
    """The framework checks for verification to run, each with its image: `tensorflow`, `pytorch`
    and `resnet`. The same as `verify --framework`."""
    frameworks_timeout: types.Seconds = 900
    """How many seconds each of them may take, once its image is there."""
