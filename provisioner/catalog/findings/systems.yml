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
  platform-unsupported:
    cause: "`provision_platforms` names one whose files this installation lacks."
    action: Blocks the node.
    fix: Install provision again.
  node-image-managed:
    sees: Changes vanish at the next boot
    cause: Bright or OSTree (OpenShift, bootc) boots the node from an image.
    action: Warns, installs nothing and only verifies.
    fix: Change Bright's software image, or use the GPU Operator.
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
    fix: Remove the newer kernel, or set `GRUB_DEFAULT` and run `update-grub`.
  kernel-headers-unavailable:
    sees: >-
      `Unable to locate package linux-headers-…`, `No match for argument: kernel-devel-…`
    cause: The mirror has dropped the running or the next kernel.
    action: Blocks the node.
    fix: >-
      Set `provision_kernel_version: latest`, or add an archive that still has the headers.
  kernel-updates-lack-headers:
    cause: >-
      The package that brings each later kernel's headers is not installed, and is not offered at
      the installed kernel's version (on Ubuntu, in its series).
    action: Holds the kernel where it is, and warns.
    fix: >-
      Set `provision_kernel_version: latest` for one run, or install that package.
  kernel-held-back:
    cause: >-
      The distribution has moved on to a kernel that the pinned driver may not serve: another
      series, or one without its signed modules. Or the module cannot be built for any other kernel.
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
