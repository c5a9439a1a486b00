"""The NVIDIA driver: which one, its packages, its module and its services."""
