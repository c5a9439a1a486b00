---
title: Big machines and CDSW
entries:
  fabric-manager-unfit:
    sees: "`Error 802: system not yet initialized`, while nvidia-smi looks healthy"
    cause: >-
      On a node with NVSwitches the fabric manager is absent, not at the driver's exact version,
      stopped, disabled or masked, or has not set up a GPU.
    action: >-
      Installs it at the driver's version, enables it and runs it; a restart needs consent. Blocks
      if its unit is masked, and only warns where the driver or the switches are managed elsewhere.
    fix: Run `provision`. If it stays down, read `journalctl -u nvidia-fabricmanager` on the node.
  fabric-manager-unavailable:
    cause: No repository has the fabric manager at the wanted driver's version, or has nvlsm.
    action: Blocks the node before the driver is touched.
    fix: Set `provision_driver_version` to a version that the message lists.
  dcgm-unavailable:
    cause: NVIDIA's repository has no DCGM for this OS and the driver's CUDA version.
    action: Blocks the node. On an OS that it only verifies, it warns.
    fix: "Check `provision_driver_repo_url`, or set `provision_dcgm: false`."
  dcgm-masked:
    cause: "`provision_dcgm` is on, and somebody masked `nvidia-dcgm.service`."
    action: Blocks the node.
    fix: Unmask the unit, or turn the setting off.
  mig-layout-lost:
    sees: No MIG devices after a reboot
    cause: MIG instances are lost whenever the driver is unloaded. From Hopper on, so is MIG mode.
    action: >-
      Recreates the layout in `provision_mig`, at once and at every boot. Without that setting it
      warns.
    fix: Declare the layout in `provision_mig`, or set that to `off`.
  mig-layout-invalid:
    cause: "`provision_mig` names a GPU or a profile that is not there, or more than fits on a GPU."
    action: Blocks the node.
    fix: Choose from the profiles in the message.
  mig-unsupported:
    cause: "`provision_mig` gives profiles to a GPU that has no MIG, or none in its display mode."
    action: Blocks the node.
    fix: Give profiles by index to only those GPUs that have MIG.
  mig-managed-elsewhere:
    cause: NVIDIA's `nvidia-mig-manager.service` is enabled, and would undo `provision_mig` at boot.
    action: Blocks the node.
    fix: "Disable that unit, or set `provision_mig: keep`."
  memlock-low:
    sees: "`ibv_reg_mr_iova2 failed with error Cannot allocate memory`"
    cause: On a node with RDMA devices, slurmd or an engine passes a limit on locked memory to jobs.
    action: >-
      Lifts the limit in their units, for logins and in the running daemons. It warns of a daemon
      that its usual unit did not start.
    fix: Run `provision`, then start the jobs again.
  memlock-capped:
    cause: The node is a container that may not raise the hard limit on locked memory.
    action: Lifts the daemons' limits as far as it can, and warns.
    fix: Raise the container's limit on its host.
  peermem-unusable:
    sees: "`could not insert 'nvidia_peermem': Invalid argument`"
    cause: The driver was built before OFED was installed, or against another release of it.
    action: Rebuilds a DKMS driver where OFED and its kernel sources are there. Otherwise it warns.
    fix: Install DOCA-OFED and run `provision`, or use DMA-BUF, which the open modules have.
  nccl-wrong-interface:
    sees: A job that spans nodes hangs at its start
    cause: NCCL would pick a bridge, the loopback or a link-local interface, or would find none.
    action: Warns, and names the real interface.
    fix: Set `NCCL_SOCKET_IFNAME` to it in `/etc/nccl.conf`, and in the jobs' containers.
  cdsw-gpu-unsupported:
    cause: CDSW allows one GPU model in a deployment, and no MIG.
    action: Blocks the deployment for mixed models, and the one node for MIG.
    fix: "Take `cdsw` out of those nodes' `provision_platforms`, or set `provision_mig: off`."
  cdsw-drivers-differ:
    cause: "`cdsw.conf` names one driver, and the deployment's nodes would have several."
    action: Blocks the deployment.
    fix: Set one exact `provision_driver_version` for all of it.
  cdsw-driver-unknown:
    cause: No CDSW node in the run has a GPU and a driver whose version `cdsw.conf` could name.
    action: Blocks the node.
    fix: Include a working GPU node in the run, or set an exact `provision_driver_version`.
  cdsw-not-installed:
    cause: "`/etc/cdsw/config/cdsw.conf` did not exist."
    action: Writes only the two GPU settings to it, and warns.
    fix: Install CDSW, fill in the rest of the file, and run `provision` again.
  cdsw-restart-needed:
    cause: CDSW reads `cdsw.conf` only when it starts.
    action: Changes the file, and cannot restart CDSW, as the node has no program `cdsw`.
    fix: Run `cdsw restart` on the master, then have each worker leave and join again.
  cdsw-config-differs:
    cause: The run changes `cdsw.conf` and does not reach every node of the deployment.
    action: Warns.
    fix: Run `provision` on the other nodes before you restart CDSW.
  gpu-memory-not-movable:
    sees: "`No devices were found` on a GH200, GB200 or GB300, and `onlining zone is not movable` in the kernel's log"
    cause: >-
      On Grace the driver hands each GPU's memory to the kernel, and gives the GPU up unless the
      kernel onlines that memory as movable.
    action: >-
      Sets that now and at every boot, and reloads the driver. Where the driver is managed
      elsewhere it warns, or blocks the node if a GPU has not started.
    fix: >-
      Run provision. If the driver is managed elsewhere, add `memhp_default_state=online_movable` to
      the kernel's command line, and reboot.
  kernel-modules-unavailable:
    sees: "Docker says `Extension addrtype revision 0 not supported`, or the fabric manager lacks `ib_umad`"
    cause: >-
      A kernel lacks a module that Docker or a B200's fabric manager needs, and the package that has
      it cannot be installed.
    action: Blocks the node.
    fix: "Set `provision_kernel_version: latest`, or add an archive that still has that kernel's packages."
  kernel-updates-lack-modules:
    cause: >-
      On Ubuntu's virtual and cloud kernels, a metapackage of its own brings each later kernel's
      `ib_umad` and `mlx5_ib`, and it is no longer offered at the version of the node's kernel.
    action: Warns, and holds the kernel unless `provision_kernel_hold` is off.
    fix: "Set `provision_kernel_version: latest`, which installs the metapackage with the new kernel."
