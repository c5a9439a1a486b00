"""What the collector returns about the site's own arrangements."""

from pydantic import Field

from provisioner.survey.sections import Section
from provisioner.value import Value


class Disk(Value):
    device: int
    free: int | None
    """In bytes. None for a file system that does not count."""
    noexec: bool = False


class RawSite(Section):
    python_version: tuple[int, int] = (3, 11)
    greeting: bool = False
    """Whether the login printed something before the survey did."""
    greeting_like_json: bool = False
    disks: dict[str, Disk] = Field(default_factory=dict)
    boot_sizes: dict[str, int] = Field(default_factory=dict)
    boot_options: tuple[str, ...] = ()
    lock_holder: str | None = None
    half_installed: tuple[str, ...] = ()
    keyrings: dict[str, str] = Field(default_factory=dict)
    dnf_files: dict[str, str] = Field(default_factory=dict)
    package_proxy: str | None = None
    shell_proxy: str | None = None
