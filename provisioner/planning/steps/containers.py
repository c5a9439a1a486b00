"""The steps that concern container engines."""

from typing import Any

from provisioner.value import Value


class ContainersStep(Value):
    """Give Docker the NVIDIA runtime."""

    config_path: str
    """Docker's config file."""
    merge: dict[str, Any]
    """What to merge into it."""
    enable: tuple[str, ...]
    """The units to enable."""
    service: str | None
    """The state to put docker.service in: started or restarted."""


class ActivateStep(Value):
    """Bring the driver into service, and describe the GPUs to the container engine."""

    restart: tuple[str, ...]
    """The units to run again."""
    start: tuple[str, ...]
    """The units that must be running."""
    cdi_specs: tuple[str, ...]
    """The CDI spec files to generate."""


class EngineTest(Value):
    """How the test containers are run."""
