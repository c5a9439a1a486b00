"""Cloudera Data Science Workbench: its GPU settings and the driver volumes."""

import re

from provisioner.survey.raw import Survey
from provisioner.survey.system import parse_assignments
from provisioner.value import Value

CONFIG = "/etc/cdsw/config/cdsw.conf"
VOLUMES = "/var/lib/nvidia-docker/volumes/nvidia_driver"


class Cdsw(Value):
    config: dict[str, str] | None
    """The NVIDIA_ settings of cdsw.conf, or None without that file."""
    volumes: tuple[str, ...]
    """The driver versions that have a whole volume."""


def parse_cdsw(survey: Survey) -> Cdsw:
    text = survey.files.get(CONFIG)
    found = (re.fullmatch(rf"{VOLUMES}/(.+)/bin/nvidia-smi", path) for path in survey.paths)
    return Cdsw(
        config=None if text is None else parse_assignments(text),
        volumes=tuple(
            match[1]
            for match in found
            if match and f"{VOLUMES}/{match[1]}/lib64/libnvidia-ml.so.1" in survey.paths
        ),
    )
