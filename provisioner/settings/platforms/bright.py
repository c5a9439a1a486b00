"""The settings of bright."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from provisioner.settings.platforms import PlatformSettings, matching
from provisioner.settings.types import CommaSeparated, ImageName, Keyword, _items, _keyword, _text

_folder = _text(r"(/\w[\w.+-]*)+/?", "a software image's folder, such as /cm/images/gpu-image")
_device = _text(r"[0-9a-f]{4}", "a list of PCI device ids in quotes, such as ['2330']")

Folder = Annotated[str, BeforeValidator(lambda value: _folder(value).rstrip("/"))]
Host = Annotated[str, matching(r"\w[\w.-]*", "a list of the inventory's hosts")]
Device = Annotated[str, BeforeValidator(lambda value: _device(_keyword(value)))]
Module = Annotated[str, matching(r"\w[\w./+@-]*", "a list of modules, such as cuda12.8/toolkit")]
# An INI file and YAML read a lone 2330 as a number.
Listed = BeforeValidator(lambda value: [value] if isinstance(value, int) else _items(value))


class BrightSettings(PlatformSettings):
    bright_image: Folder | None = None
    """Makes this host of the inventory a software image: its folder on the head node, which
    `ansible_host` names. All that is done for the host is done inside that folder."""
    bright_nodes: Annotated[tuple[Host, ...], CommaSeparated] = ()
    """For an image: the inventory's hosts that boot from it."""
    bright_gpus: Annotated[tuple[Device, ...], Listed] = ()
    """For an image: the PCI device ids of GPU models that it must serve, beside those of its nodes
    in the run."""
    bright_nvswitch: Annotated[Literal["pci", "bridge"], Keyword] | None = None
    """For an image: that its nodes have NVSwitches, on the PCI bus or, from B200 on, behind a
    bridge. Unset: as its nodes in the run have them."""
    bright_check_image: ImageName | None = None
    """For a node: the light image in which verification runs the framework check, with
    `/cm/shared` mounted. Unset: no such check."""
    bright_modules: Annotated[tuple[Module, ...], CommaSeparated] = ()
    """The environment modules that this check loads, in order."""
    bright_framework: Annotated[Literal["tensorflow", "pytorch"], Keyword] = "tensorflow"
    """The framework that those modules bring."""
