"""The container toolkit, and the engines that it serves."""

from provisioner.value import Value


class Toolkit(Value):
    packages: tuple[str, ...]
    floor: str
    first_safe: str
    first_refreshing: str
    docker_reads_cdi: str
    docker_defaults_to_cdi: str
    docker_drops_hook: str
    first_without_hook: str
    first_linking: str
    first_naming_groups: str
    reads_cdi: dict[str, str]
    reads_groups: dict[str, str]
    podman_appends: str
    podman_reads_root: str
    engine_packages: dict[str, dict[str, tuple[str, ...]]]
    docker_flag_keys: dict[str, str]
    cuda_by_branch: dict[int, str]
    first_cuda_without_volta: int
    first_turing_id: str
