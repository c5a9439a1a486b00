"""The systemd units and files that several subjects of a plan touch."""

REFRESH_UNITS = ("nvidia-cdi-refresh.service", "nvidia-cdi-refresh.path")
REFRESHED_SPEC = "/var/run/cdi/nvidia.yaml"
PERSISTENCED = "nvidia-persistenced.service"
FABRIC_MANAGER = "nvidia-fabricmanager.service"
LINKS_UNIT = "provision-dev-char.service"
GPU_MEMORY = "provision-gpu-memory.service"
