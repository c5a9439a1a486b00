"""What runs on a server without being anyone's work."""

import fnmatch
import re
from functools import cache
from importlib.resources import files
from typing import Annotated

import yaml
from pydantic import BeforeValidator

from provisioner.value import Value

Names = Annotated[
    re.Pattern[str], BeforeValidator(lambda text: "|".join(map(fnmatch.translate, text.split())))
]


class Stock(Value):
    units: Names
    launchers: Names
    processes: Names
    users: Names
    hypervisors: Names
    kernel_servers: dict[str, Names]
    servers: Names


@cache
def load_stock() -> Stock:
    text = (files(__package__) / "stock.yml").read_text(encoding="utf-8")
    return Stock.model_validate(yaml.safe_load(text))
