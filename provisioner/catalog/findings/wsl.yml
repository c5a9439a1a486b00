---
title: WSL
entries:
  wsl-version-1:
    cause: The distribution runs under WSL 1, which has no Linux kernel.
    action: Blocks the node.
    fix: In Windows, run `wsl --set-version NAME 2`.
  wsl-gpu-unavailable:
    cause: >-
      `/dev/dxg` or Direct3D's library is missing: Windows or WSL is too old, or GPU support is off.
    action: Blocks the node.
    fix: >-
      Run `wsl --update`, turn GPU support on in `/etc/wsl.conf` and `.wslconfig`, and run
      `wsl --shutdown`.
  wsl-driver-missing:
    sees: >-
      `nvidia-smi: command not found` in WSL
    cause: Windows has no NVIDIA driver that serves WSL, or the PC has no NVIDIA GPU.
    action: Blocks the node.
    fix: >-
      Install the driver in Windows. Without an NVIDIA GPU, use the platform `directml` or set
      `provision_gpu_count: 0`.
  wsl-driver-failed:
    sees: >-
      `Failed to initialize NVML: GPU access blocked by the operating system`
    cause: The driver in Windows changed under a running WSL, or the GPU is in TCC mode.
    action: Blocks the node.
    fix: Run `wsl --shutdown`. Update the driver in Windows, and keep the GPU in WDDM mode.
  wsl-driver-old:
    cause: The driver in Windows is older than 495.
    action: Blocks the node.
    fix: Update it in Windows, and run `wsl --shutdown`.
  wsl-setting-ignored:
    cause: A setting is for a Linux driver or kernel, and under WSL those belong to Windows.
    action: Warns, and ignores it.
    fix: Remove the setting from the host.
  docker-desktop-unavailable:
    sees: >-
      `The command 'docker' could not be found in this WSL 2 distro`
    cause: Docker Desktop is installed, and is stopped or does not serve this distribution.
    action: Blocks the node, and installs no second Docker.
    fix: Start it, and turn on the distribution under Settings, Resources, WSL integration.
