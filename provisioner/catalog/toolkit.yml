---
# Installed together, at one version.
packages:
  - nvidia-container-toolkit
  - nvidia-container-toolkit-base
  - libnvidia-container-tools
  - libnvidia-container1
# Older releases get a warning.
floor: 1.19.1
# Releases before this one allow a container escape (CVE-2025-23266).
first_safe: 1.17.8
# From this release a unit regenerates the CDI spec at boot.
first_refreshing: 1.18.0
# The oldest Docker that reads the toolkit's CDI spec, and the first with CDI on by default.
docker_reads_cdi: 26.1.0
docker_defaults_to_cdi: 28.2.0
