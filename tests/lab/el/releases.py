"""The releases of Rocky Linux that nodes can pose as."""

import platform
from dataclasses import dataclass

MACHINE = platform.machine()


@dataclass(frozen=True)
class Rocky:
    version: str
    codename: str
    kernels: tuple[str, ...]  # Nodes start with the first.
    driver_key: str

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    @property
    def dist(self) -> str:
        return f"el{self.major}"


RELEASES = {
    "rocky8": Rocky(
        "8.10",
        "Green Obsidian",
        ("4.18.0-553.16.1.el8_10", "4.18.0-553.22.1.el8_10"),
        "D42D0685",
    ),
    "rocky9": Rocky(
        "9.5",
        "Blue Onyx",
        ("5.14.0-503.11.1.el9_5", "5.14.0-503.14.1.el9_5"),
        "D42D0685",
    ),
    "rocky10": Rocky(
        "10.0",
        "Red Quartz",
        ("6.12.0-55.12.1.el10_0", "6.12.0-55.14.1.el10_0"),
        "CDF6BA43",
    ),
}
