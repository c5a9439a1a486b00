---
title: Rollouts and locks
entries:
  rollout-stopped:
    cause: >-
      The failed, lost or still drained nodes have reached `--max-failures`. That includes nodes
      rolled back outside the batches, and those that an earlier run left drained and still fail.
    action: Leaves the nodes of the later batches `skipped` and untouched.
    fix: Repair the failed nodes, or leave them out with `--limit`, and run provision again.
  rollout-no-canary:
    cause: >-
      The canary of this OS, GPU model and change did not pass. Usually its work outlasted the
      drain, or it waits for a reboot that was not allowed.
    action: Tries one such node in each batch until one passes, and leaves the others `pending`.
    fix: Run provision again, with a longer `--drain-timeout` or with `--reboot`.
  control-plane-waits:
    cause: >-
      The host runs etcd, a Kubernetes API server or slurmctld, and taking it down is not safe.
      Another such host has failed in this run, an unreachable host may be one, or another member of
      its etcd or dqlite is unhealthy or cannot be asked.
    action: Does not take the host down, whatever `--max-failures` and `--force` say.
    fix: >-
      Bring the other host back. If the cluster does not need it, leave it out with `--limit`, and
      remove it from etcd.
  lost-in-rollout:
    cause: An earlier run on this controller began the same change on the node, which has not answered since.
    action: Counts it as failed, so that the rollout picks no new canary.
    fix: See the node's console. If the change is not the cause, leave the node out with `--limit`.
  same-machine:
    cause: Two names in the inventory lead to one running system, whatever their addresses are.
    action: Blocks all of those names.
    fix: Correct the address, or keep one name.
  peers-unseen:
    cause: >-
      `--limit` names a new node and none of its peers. None was found among the hosts outside the
      limit that could be surveyed, of which up to 20 are tried.
    action: Warns, and chooses the driver as for a node with no peers.
    fix: Add one of its peers to `--limit`, or set `provision_driver_version`.
  node-locked:
    cause: Another run is changing the node. The finding names its operator.
    action: Blocks the node. `plan` and `verify` go on, with a warning.
    fix: >-
      Wait for that run. If it has died, its own controller can take the lock at once, and others
      after `provision_reboot_timeout`.
  journal-unreadable:
    cause: A file in /var/lib/provision is damaged, or a newer release wrote it.
    action: Blocks the node, and leaves the file as it is.
    fix: Use the release that wrote it. If it is damaged, see what it says, and delete it.
  journal-unwritable:
    cause: The node's /var/lib is full or read-only, so provision cannot note what it is about to do.
    action: Blocks the node.
    fix: Make room there, or mount it for writing.
