---
title: WML CE
entries:
  helm-failed:
    cause: >-
      Helm could not read, install, upgrade or remove the release. The finding quotes its error.
    action: Blocks or fails the node. The next run upgrades a release that was left as failed.
    fix: Correct what it names, and run provision again.
  helm-missing:
    cause: The controller has no Helm, or the program does not tell its version.
    action: Blocks the release's nodes.
    fix: Install Helm, or set `provision_wmlce_helm`.
  wmlce-benchmark:
    cause: '`provision_wmlce_benchmark` is set, and `ddlrun` has trained.'
    action: Reports images per second, on the release's first node.
    fix: Nothing to do. Turn the setting off to skip the benchmark.
  wmlce-benchmark-skipped:
    cause: '`provision_wmlce_benchmark` is set, and a job has the GPUs of one of the release''s pods.'
    action: Warns, and does not run `ddlrun`.
    fix: Run `provision verify` when the job has ended.
  wmlce-benchmark-failed:
    cause: '`ddlrun` failed, or printed no total.'
    action: Fails the release's first node, and leaves the release.
    fix: Run `ddlrun` in the first pod. InfiniBand needs an image with MOFED.
  wmlce-chart-missing:
    cause: The chart is not at its path or in its repository, or is no chart.
    action: Blocks the release's nodes. Only warns if the release is installed with the wanted values.
    fix: Correct `provision_wmlce_chart`, `provision_wmlce_repo_url` or `provision_wmlce_chart_version`.
  wmlce-gpus-differ:
    cause: >-
      The release's nodes have different numbers of GPUs, `provision_wmlce_gpus` does not add up to
      whole nodes, a GPU is in MIG mode, or under a partial run the nodes' GPU count differs from
      the pods'.
    action: Blocks the node.
    fix: Give each kind of node its own release, correct the setting, or turn MIG off.
  wmlce-pod-elsewhere:
    cause: The release should have a pod on every node, and the scheduler has put none on this one.
    action: Warns that the node's GPUs were not checked in a pod.
    fix: >-
      Run provision on all of the release's nodes. Do not set `resources.gputype` to an empty value.
  wmlce-placement:
    cause: >-
      The label `gputype`, by which the chart's pods choose nodes, differs among the release's
      nodes, or a node outside the inventory has their value too.
    action: Blocks the release's nodes, and changes no label that is there.
    fix: Give the release's nodes one value that no other node has, or take the label off them.
  wmlce-pod-gpus:
    cause: >-
      `nvidia-smi` in the node's pod does not show exactly the node's GPUs.
    action: Fails the node.
    fix: Run provision, or delete the pod so that it is recreated.
  wmlce-pods-not-ready:
    cause: The release's pods were not all ready in time. The finding has a pod's own reason.
    action: Fails the release's nodes, and leaves the release for you to look at.
    fix: Correct what it names. A large image can need a longer `provision_wmlce_timeout`.
  wmlce-rdma-missing:
    cause: >-
      In InfiniBand mode, the node has no RDMA adapter, or the cluster offers none on it. Or the
      release is to move to that mode, and another of its nodes has none or was not surveyed.
    action: Blocks or fails the node.
    fix: >-
      Make sure that `ibv_devices` lists an adapter and that the plugin's pod runs, or use another
      mode.
  wmlce-rdma-theirs:
    cause: A device plugin that is not provision's offers the RDMA resource on the node.
    action: Adds no plugin of its own.
    fix: Nothing to do.
  wmlce-release-busy:
    cause: Another Helm is at work on the release, or one was cut off.
    action: Blocks the release's nodes.
    fix: Wait, use `helm rollback`, or remove the release.
  wmlce-release-foreign:
    cause: A release of that name has no `paiDistributed` values, or Helm 2 has it in another namespace.
    action: Blocks the nodes, and neither upgrades nor removes it.
    fix: Choose another `provision_wmlce_release`.
  wmlce-release-state:
    cause: The release is missing, should have been removed, or was scaled down.
    action: Fails the node.
    fix: >-
      Run provision, and correct the errors on the node that it names. Or scale the release up
      again.
  wmlce-secret-unusable:
    cause: The Secret exists, and lacks `id_rsa` or `id_rsa.pub`.
    action: Blocks the release's nodes, and leaves the Secret.
    fix: Choose another `provision_wmlce_ssh_secret`, or delete that one.
  wmlce-unseen:
    cause: The plan is from a saved survey, which shows nothing of the cluster.
    action: Lists only the node's own changes.
    fix: Plan against the live cluster to see the release's changes.
