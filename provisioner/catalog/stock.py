"""The stock services and processes of a server, which do not count as work."""

import fnmatch
import re
from functools import cache
from typing import Annotated

from pydantic import BeforeValidator

from provisioner.catalog import read_data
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
    return Stock.model_validate(read_data("stock.yml"))
