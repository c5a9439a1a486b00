---
# What the repositories offer, by source.
nvidia:
  nvidia-kernel-open-dkms: [615.71.09-1, 595.91.07-1, 595.71.05-1, 590.48.01-1]
  nvidia-kernel-dkms: [595.91.07-1, 595.71.05-1]
  nvidia-dkms-580-open: [580.178.04-0ubuntu1, 580.126.09-0ubuntu1]
  nvidia-dkms-580: [580.178.04-0ubuntu1]
  nvidia-dkms-open: [595.91.07-1ubuntu1]
  nvidia-container-toolkit: &toolkits [1.20.0-1, 1.19.1-1]
  nvidia-container-toolkit-base: *toolkits
  libnvidia-container-tools: *toolkits
  libnvidia-container1: *toolkits
distro:
  docker.io: [26.1.5+dfsg1-9]
  linux-headers-6.12.10-amd64: [6.12.10-1]
  linux-headers-6.12.20-amd64: [6.12.20-1]
  linux-headers-amd64: [6.12.20-1, 6.12.10-1]
  linux-image-6.12.20-amd64: [6.12.20-1]
  linux-image-amd64: [6.12.20-1, 6.12.10-1]
  nvidia-kernel-dkms: [550.163.01-2]
  nvidia-open-kernel-dkms: [550.163.01-2]
  nvidia-headless-580-server-open: [580.178.04-0ubuntu0.24.04.1]
  nvidia-dkms-580-open: [580.190.01-0ubuntu0.24.04.1]
