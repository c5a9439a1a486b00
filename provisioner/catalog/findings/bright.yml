---
title: Bright
entries:
  bright-driver-differs:
    cause: The node runs another driver than its software image has, or one of them has none.
    action: Warns. The node's next boot gives it the image's.
    fix: If the image is out of date, run provision on it. Then drain and reboot the node.
  bright-gpu-count:
    cause: '`sysinfo` in cmsh gives another number of GPUs than the node has.'
    action: Fails the node.
    fix: Make sure that DCGM runs on the node, and restart its service `cmd`.
  bright-no-canary:
    cause: >-
      Several nodes boot from the image, and no node of the run with their GPU model has proved its
      new driver or kernel.
    action: Blocks the image.
    fix: >-
      Clone the image in cmsh, and add the clone to the inventory with one node. Run provision, boot
      that node from the clone, and run provision again.
  bright-gpus-unknown:
    cause: None of an image's nodes was surveyed with a GPU, and `provision_bright_gpus` is empty.
    action: Blocks the image, since the GPUs decide the branch, the modules and the fabric manager.
    fix: Keep one of its nodes in the run, or set `provision_bright_gpus`.
  bright-image-behind:
    cause: '`verify` found that the software image still needs changes.'
    action: Fails the image.
    fix: Run provision.
  bright-image-changed:
    cause: >-
      The run changed a software image, or failed while changing it. Running nodes are not affected.
    action: Prints the cmsh commands that bring the image to the nodes, and runs none.
    fix: Run those commands, and then `provision verify`.
  bright-image-conflict:
    cause: The image has Bright's own driver or engine, or its driver is to come from a `.run` file.
    action: Blocks the image.
    fix: Remove Bright's package, or leave that part alone with the setting `none`.
  bright-image-locked:
    cause: "`provision` locked the image for a change, and has not verified it since."
    action: Leaves it locked, so that nodes which boot from it wait. The next run that verifies it unlocks it.
    fix: Run provision again. The finding has the command that unlocks the image as it is.
  bright-lock-failed:
    cause: cmsh does not answer, knows no image of the folder's name, or did not lock or unlock it.
    action: Blocks an image that has changes due, and fails one that it cannot unlock.
    fix: Make sure that `softwareimage; islocked` lists the image in root's cmsh on the head node.
  bright-image-unusable:
    cause: >-
      `provision_bright_image` is no folder, is the head node's root, or lacks `/cm/local` or a
      kernel; or the head node cannot make mount and process namespaces.
    action: Blocks the host.
    fix: Give a path that `softwareimage; list` shows in cmsh, on the host that has it.
  bright-kernel-differs:
    cause: Bright boots the image with another kernel than the driver is for, or does not say which.
    action: Warns. An image that it locked stays locked while Bright's kernel lacks the module.
    fix: Set `kernelversion` in cmsh, or `provision_kernel_version`, so that the two agree.
  bright-module-missing:
    cause: '`module load` failed in the light image for one of `provision_bright_modules`.'
    action: Fails the node, and quotes the reason.
    fix: Name modules of `/cm/shared/modulefiles`, each after those that it needs.
  bright-not-found:
    cause: The host has the platform `bright`, and is neither a software image nor booted from one.
    action: Blocks the host, so that a head node is not mistaken for its image.
    fix: Set `provision_bright_image`, or take the platform away.
  bright-unchecked:
    cause: The node's image is not in the run, or cmsh gave no count of the node's GPUs.
    action: Warns. The node is verified all the same.
    fix: Name the node in `provision_bright_nodes` by Bright's name for it, and run with the image.
