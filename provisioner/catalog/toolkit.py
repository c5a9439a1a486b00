"""The container toolkit, and the engines that it serves."""

from provisioner.value import Value


class Toolkit(Value):
    packages: tuple[str, ...]
    floor: str
    first_safe: str
    first_refreshing: str
    docker_reads_cdi: str
    docker_defaults_to_cdi: str
