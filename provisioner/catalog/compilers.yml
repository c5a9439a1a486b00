---
# By OS family.
ubuntu:
  # The major version of `cc` in each release, for a node that has no compiler yet.
  default: {"22.04": 11, "24.04": 13, "26.04": 15}
  package: gcc-{major}
  path: /usr/bin/gcc-{major}
  # The names under which the driver's packages register with DKMS.
  dkms_names: [nvidia, nvidia-srv]
debian:
  default: {"12": 12, "13": 14}
  package: gcc-{major}
  path: /usr/bin/gcc-{major}
  dkms_names: [nvidia, nvidia-current, nvidia-current-open]
el:
  default: {"8": 8, "9": 11, "10": 14}
  package: gcc-toolset-{major}-gcc
  path: /opt/rh/gcc-toolset-{major}/root/usr/bin/gcc
  dkms_names: [nvidia, nvidia-open]
