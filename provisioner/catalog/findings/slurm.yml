---
title: Slurm
entries:
  slurm-missing:
    cause: The host has the platform `slurm`, but no scontrol or no slurm.conf was found.
    action: Blocks the host.
    fix: Set Slurm up there, or name the file in `provision_slurm_conf`.
  slurm-config-unreadable:
    cause: An `Include` names a file that is missing, or a host list, a `Port` or a `Type` is malformed.
    action: Blocks the host.
    fix: Correct the file that the message names.
  slurm-no-controller:
    sees: "`Unable to contact slurm controller`"
    cause: slurmctld is down or out of reach, or refuses this host's munge key.
    action: Blocks the host.
    fix: Make `scontrol ping` work on it.
  slurm-two-controllers:
    cause: Two hosts of one `ClusterName` run slurmctld, each as the first `SlurmctldHost` of its own file.
    action: Blocks the cluster's hosts.
    fix: Give all the same `SlurmctldHost` lines, or each cluster its own name.
  slurm-node-unknown:
    cause: No `NodeName` of slurm.conf is this host's, or several are. A dynamic node has none.
    action: Blocks the node.
    fix: Add the node to slurm.conf, or set `provision_slurm_node_name`.
  slurm-gpus-in-use:
    cause: The node's lines must change, and Slurm ends the jobs that have its GPUs when they do.
    action: Blocks the node, and leaves its lines as they are.
    fix: Drain the node, and run provision when the jobs have ended.
  slurm-lines-needed:
    cause: >-
      Slurm's files do not match the node's GPUs, and the controller is not in the run, the files
      come from an image, or this is `verify`.
    action: Sets up the driver, changes none of Slurm's files, and fails the node with the exact lines.
    fix: Run provision with the controller, or make those edits.
  slurm-copies-left:
    cause: slurm.conf changes, and some of its nodes are not in the run.
    action: Warns.
    fix: Unless the file is shared, copy it to them and restart their slurmd.
  slurm-fewer-gpus:
    cause: slurm.conf declares more GPUs than the node has, as when a card has left the bus or MIG instances have gone.
    action: Blocks the node, and leaves its lines and its drain as they are.
    fix: >-
      Restore the GPUs. If fewer are intended, set `provision_gpu_count` to the number of cards, and
      the count in slurm.conf is lowered.
  slurm-type-misleading:
    cause: The GPUs' `Type` names another model.
    action: Warns, and keeps it.
    fix: Set `provision_slurm_gpu_type`.
  slurm-mig-unconstrained:
    cause: >-
      Without NVML, Slurm puts indexes in `CUDA_VISIBLE_DEVICES`, so a job that sees all MIG
      instances can use the wrong one.
    action: Warns.
    fix: Set `ConstrainDevices=yes` and `TaskPlugin=task/cgroup`.
  slurm-devices-unknown:
    cause: nvidia-smi does not list every GPU, or a MIG instance has no files in `/dev/nvidia-caps`.
    action: Fails the node, and leaves its lines as they are.
    fix: Run `nvidia-smi -L` as root, and look at what it says.
  slurm-config-refused:
    cause: slurmd or slurmctld refused the new files, or they could not be written.
    action: Puts back what it had written on that host, and fails it.
    fix: Correct what the daemon names, such as a `shard` line for a GPU that has gone.
  slurm-gpu-count:
    sees: "`gres/gpu count reported lower than configured`"
    cause: The controller counts other GPUs than the node has, or has drained it for that.
    action: Corrects the files and resumes the node. Fails it if the count stays wrong.
    fix: Run provision with the controller in the inventory.
  slurm-node-unregistered:
    cause: slurmd does not run, does not reach the controller, or reports less memory or fewer CPUs than declared.
    action: Fails the node.
    fix: See the logs of slurmd and slurmctld.
  slurm-node-held:
    cause: The node is drained or down for a reason other than its GPUs' count, such as a reboot that Slurm did not expect.
    action: Checks the count, runs no job, and leaves the node as it is.
    fix: Resume it with scontrol.
  slurm-node-busy:
    cause: The node has jobs or is reserved.
    action: Checks the count, and runs no job.
    fix: Run `provision verify` when it is idle.
  slurm-job-not-allowed:
    cause: The cluster's accounts, partitions or limits keep root's test job out.
    action: Checks the count, and warns.
    fix: Set `provision_slurm_srun_options`.
  slurm-job-failed:
    cause: A job that asks for all of the node's GPUs does not start, or nvidia-smi fails in it.
    action: Fails the node.
    fix: See slurmd's log.
