---
title: Multi-node training
entries:
  gpudirect-unavailable:
    cause: The node has RDMA adapters, but neither OFED for nvidia-peermem nor what DMA-BUF needs.
    action: Warns. Jobs work, and are slower.
    fix: Install DOCA-OFED with its kernel sources, or use the open modules on Linux 5.12 or later.
  nccl-interface-missing:
    cause: The node has no interface that `provision_training_interface` names, or none that leads out.
    action: Blocks the node if the setting names one, and otherwise warns.
    fix: Bring the interface up with an address, install `ip`, or correct the setting.
  nccl-networks-differ:
    cause: >-
      The nodes share no network, a line of your own in `/etc/nccl.conf` picks another, or some
      nodes were not surveyed.
    action: >-
      Warns. Your own line stands; with no shared network, the default route's interface is used.
      Blocks a node that has several networks while `--limit` leaves out its peers.
    fix: Set `provision_training_interface`, or run provision on all the nodes.
  rdma-adapter-missing:
    cause: '`/sys/class/infiniband` shows no adapter on a node with `provision_training`.'
    action: Sets the node up all the same.
    fix: If the node has an adapter, make sure that its driver loads.
  rdma-vendor-stack:
    cause: OFED or DOCA is installed, and the distribution's RDMA packages could replace parts of it.
    action: Installs none of them.
    fix: Install what you miss from that stack.
  training-unmanaged:
    cause: '`provision_training` is set on a node on which provision installs nothing.'
    action: Only checks locked memory, nvidia-peermem and NCCL's interface.
    fix: Set them up in the node's image, or with a MachineConfig.
