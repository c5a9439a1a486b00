"""The settings of cdsw."""

from typing import Annotated

from provisioner.settings.platforms import PlatformSettings, matching
from provisioner.settings.types import CommaSeparated, Count, ImageName, Seconds

Project = Annotated[str, matching(r"[\w.@-]+/[\w.-]+", "a list of projects, as owner/name")]


class CdswSettings(PlatformSettings):
    cdsw_timeout: Seconds = 1800
    """How many seconds a `cdsw` command may take, and CDSW to come up after it."""
    cdsw_engine_image: ImageName | None = None
    """The CUDA engine image, for the steps in CDSW's web interface that a run lists."""
    cdsw_max_gpus: Count | None = None
    """The most GPUs for one session or job, for those steps."""
    cdsw_projects: Annotated[tuple[Project, ...], CommaSeparated] = ()
    """The projects that are to use that engine, as `owner/name`, for those steps."""
