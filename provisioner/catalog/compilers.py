"""Each OS family's versions of gcc."""

from functools import cache
from importlib.resources import files

import yaml

from provisioner.value import Value


class Compilers(Value):
    default: dict[str, int]
    package: str
    path: str
    dkms_names: tuple[str, ...]


@cache
def compilers(family: str) -> Compilers:
    text = (files("provisioner.catalog") / "compilers.yml").read_text(encoding="utf-8")
    return Compilers.model_validate(yaml.safe_load(text)[family])
