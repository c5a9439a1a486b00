---
title: Systems and platforms
entries:
  os-unsupported:
    cause: >-
      The OS, its release or its architecture is not one that provision installs on, or the node is
      WSL and its saved survey is of an earlier release.
    action: >-
      Blocks the node, and lists what is supported. With `provision_driver_source: none` it warns,
      and only verifies.
    fix: Use a supported system, or install the driver yourself.
  systemd-missing:
    cause: systemd does not answer.
    action: Blocks the node.
    fix: Boot the node with systemd.
  pci-bus-hidden:
    cause: >-
      `/sys/bus/pci/devices` does not exist, as in some containers.
    action: Blocks the node.
    fix: Point the inventory at the machine itself.
  node-image-managed:
    sees: Changes vanish at the next boot
    cause: Bright, Warewulf or OSTree (OpenShift, bootc) boots the node from an image.
    action: Warns, installs nothing and only verifies.
    fix: Change the image, or use the GPU Operator.
  driver-left-to-supplier:
    cause: >-
      The node runs DGX OS, Lambda Stack or AWS's Deep Learning AMI, or has a GRID driver, and
      `provision_driver_source` is `auto`.
    action: >-
      Verifies the driver, and neither changes nor pins it or the kernel. It is a note, and a warning
      where the node has an error.
    fix: Upgrade or repair the driver as its supplier says, or name a source to take it over.
  vgpu-driver-needed:
    sees: >-
      `Xid 78, Guest driver is incompatible with host driver`, `No devices were found`
    cause: >-
      The GPU is a vGPU, and the node has no GRID driver, has one that its host refuses, or is to get
      the ordinary driver.
    action: Blocks the node, unless the settings name a `.run` file of the provider's.
    fix: Install the GRID driver that the provider names for this machine.
  vgpu-host:
    cause: NVIDIA's Virtual GPU Manager (`nvidia-vgpu-mgr`) is installed.
    action: Blocks the node.
    fix: Put its guests in the inventory in its place.
  jetson-unsupported:
    cause: The node runs Jetson Linux, which has a driver of its own.
    action: Blocks the node.
    fix: >-
      Manage it with JetPack. With `provision_gpu_count: 0`, one whose GPU is not on the PCI bus is a
      node without a GPU.
  node-is-container:
    cause: The node is an LXC, OpenVZ, Docker or Podman container on a host with GPUs.
    action: >-
      Blocks the node. With `provision_driver_source: none`, one that has all the host's GPUs is
      verified.
    fix: Point the inventory at the host.
  wsl-driver-shadowed:
    sees: nvidia-smi fails in WSL
    cause: A Linux driver's libraries hide those that Windows supplies.
    action: Blocks the node.
    fix: >-
      Remove the Linux driver's packages. The right nvidia-smi is `/usr/lib/wsl/lib/nvidia-smi`,
      which root's `PATH` can lack.
  gpu-passthrough:
    sees: >-
      `is already bound to vfio-pci`
    cause: A GPU is bound to vfio-pci or pci-stub, or the boot settings reserve it for them.
    action: Never unbinds it. Warns, and blocks the node if no GPU is left.
    fix: Release the GPU, or leave a pure hypervisor out of the inventory.
  kernel-unavailable:
    cause: >-
      The repositories do not offer the wanted kernel, or no metapackage says which is the latest.
    action: Blocks the node.
    fix: Set `provision_kernel_version` to a release that they offer.
  kernel-not-default:
    cause: GRUB would start another kernel than the wanted one.
    action: Blocks a Debian or Ubuntu node. On EL it sets the default with grubby.
    fix: >-
      Remove the newer kernel, or set `GRUB_DEFAULT` and run `update-grub`. On Proxmox, use
      `proxmox-boot-tool kernel pin`.
  kernel-headers-unavailable:
    sees: >-
      `Unable to locate package linux-headers-…`, `No match for argument: kernel-devel-…`
    cause: >-
      The mirror has dropped the running or the next kernel, or that kernel is from a repository
      that the node has not enabled, such as Proxmox's or ELRepo's.
    action: Blocks the node.
    fix: >-
      Set `provision_kernel_version: latest`, or add an archive that still has the headers. For a
      third party's kernel, get them from there.
  kernel-updates-lack-headers:
    cause: >-
      The package that brings each later kernel's headers is not installed, and is not offered at
      a version of the installed kernel's series. Or on Debian it is offered only with a later kernel,
      and the run has a bundle, or the node has loaded an out-of-tree module that DKMS does not build.
    action: Holds the kernel where it is, and warns.
    fix: >-
      Set `provision_kernel_version: latest` for one run, or install that package.
  kernel-held-back:
    cause: >-
      The distribution has moved on to a kernel that the pinned driver may not serve: a series
      that it is not known to build for, or one without its signed modules. Or the module cannot be
      built for any other kernel.
    action: >-
      Keeps that kernel out of the OS's own updates, and warns, since the held one may get no more
      security fixes.
    fix: >-
      Run with `--upgrade --reboot -e provision_kernel_version=latest`.
  kernel-update-unasked:
    cause: A package that is needed depends on a newer kernel.
    action: Blocks the node.
    fix: >-
      Set `provision_kernel_version: latest` to accept it.
