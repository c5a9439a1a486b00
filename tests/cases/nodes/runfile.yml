---
# A working GPU node whose driver someone installed from a .run file.
like: adopted
programs: {nvidia-uninstall: true}
packages:
  libcuda1: null
  libnvidia-ml1: null
  nvidia-driver-cuda: null
  nvidia-kernel-open-dkms: null
  nvidia-persistenced: null
