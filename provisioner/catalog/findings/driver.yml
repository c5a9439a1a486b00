---
title: The choice of driver
entries:
  gpu-needs-legacy-branch:
    sees: >-
      `supported through the NVIDIA 580.xx Legacy drivers`
    cause: Maxwell, Pascal and Volta end at branch 580, and Kepler at 470.
    action: >-
      With `auto`, installs the last branch that suits, in place of a newer one too. Blocks a node
      whose setting names a later branch, or whose source has none that suits.
    fix: Set `provision_driver_version` or `provision_driver_source` as the message says.
  gpu-needs-newer-branch:
    sees: >-
      `No devices were found`
    cause: The GPU is newer than the branch.
    action: >-
      With `auto`, installs a branch that suits. Blocks a node whose setting names an older one.
    fix: Set `provision_driver_version` as the message says.
  gpu-needs-open-modules:
    sees: >-
      `No devices were found`, `requires use of the NVIDIA open kernel modules`
    cause: >-
      Blackwell and GH200 work only with the open modules, and branches after 610 have no others.
    action: With `auto`, changes the flavour. Blocks a node that is set to `proprietary`.
    fix: >-
      Set `provision_driver_modules: auto`.
  gpu-needs-proprietary-modules:
    sees: >-
      `does not include the required GPU System Processor (GSP)`
    cause: The open modules need Turing or later, and branch 515.
    action: With `auto`, changes the flavour. Blocks a node that is set to `open`.
    fix: >-
      Set `provision_driver_modules: auto`.
  gpu-generations-conflict:
    sees: nvidia-smi omits one card
    cause: No one driver serves all the GPUs, as with Pascal beside Blackwell.
    action: Blocks the node, and names the cards.
    fix: Move the older GPU to another node, or bind it to vfio-pci.
  gpu-unsupported:
    cause: The GPU is older than Kepler.
    action: Blocks the node.
    fix: Replace the GPU.
  gpu-unknown:
    cause: The PCI id is newer than the catalog.
    action: Warns, and tries the newest branch with the open modules.
    fix: If that fails, set `provision_driver_version` to a branch that knows the GPU.
  driver-end-of-life:
    cause: NVIDIA no longer maintains the branch.
    action: Warns.
    fix: Plan a move to one of the branches that the message names.
  driver-unavailable:
    cause: The source does not offer the wanted version, or has no signed modules for the kernel.
    action: Blocks the node, with the versions on offer. An installed driver stays.
    fix: Choose one of those, or another source.
  signed-modules-unavailable:
    cause: >-
      On Ubuntu, the package that brings later kernels' signed modules is offered only for a newer
      kernel than the node has, or not at all. On EL, the driver has no prebuilt modules for the kernel.
    action: Blocks the node. An installed driver stays.
    fix: >-
      On Ubuntu, set `provision_kernel_version: latest`. On EL, set a kernel and a driver for which
      there are modules.
  driver-branch-drift:
    sees: 570 was asked for, and 580 arrived
    cause: The old branch's packages have become transitional, and install a newer branch.
    action: Pins every package, and blocks a transaction that would bring another version.
    fix: Set `provision_driver_version` to the newer branch.
  driver-sources-mixed:
    sees: Conflicting dependencies
    cause: Parts of the driver came from the distribution, and parts from NVIDIA's repository.
    action: >-
      Blocks the node under `auto`. Once a source is set, replaces or removes the parts of the
      other.
    fix: Set `provision_driver_source`.
  driver-not-pinned:
    cause: >-
      The modules come prebuilt for each kernel, on Debian or with `provision_kernel_hold: false`. A pin
      would leave the next kernel without them.
    action: Warns, and leaves the driver free to move with the kernel.
    fix: Reboot after such an upgrade, or hold the driver and the kernel together.
  module-will-not-build:
    cause: >-
      The chosen modules are known not to compile for this kernel, as Debian 13's open 550 from
      6.12.107 on. `auto` avoids them where the GPUs allow.
    action: Blocks the node.
    fix: >-
      Set `provision_driver_source: nvidia`, or the other flavour in `provision_driver_modules`. If
      the distribution has mended them, name their packages in `provision_driver_packages`.
  desktop-on-gpu:
    cause: >-
      A display server runs on an NVIDIA card that has a monitor, and the plan would take away
      nouveau or the driver's graphics libraries.
    action: Blocks the node.
    fix: >-
      Set `provision_replace_desktop: true`, or install the distribution's whole driver first.
  runfile-install:
    sees: CUDA breaks after a package upgrade
    cause: >-
      A driver from a `.run` file is installed, perhaps beside packages that move on without it.
    action: >-
      Under `auto`, only verifies such a driver unless its checksum is set, and blocks a mixture. It
      is uninstalled only when another source is set.
    fix: Set `provision_driver_source`.
  runfile-unspecified:
    cause: A `.run` file is due, but its exact version or its checksum is not set.
    action: Blocks the node.
    fix: Set `provision_driver_version` and `provision_driver_runfile_sha256`.
  runfile-checksum-mismatch:
    cause: The download is not the file that the checksum was taken from.
    action: Deletes it and blocks the node, before any change.
    fix: Check that the URL and the checksum are of one version and architecture.
