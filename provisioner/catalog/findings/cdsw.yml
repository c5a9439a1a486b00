---
title: A running CDSW deployment
entries:
  cdsw-no-master:
    cause: No CDSW node of the inventory has the address that `MASTER_IP` names in `cdsw.conf`.
    action: Blocks the deployment.
    fix: Add the master to the inventory, with `cdsw` in its `provision_platforms`, or correct `MASTER_IP`.
  cdsw-two-masters:
    cause: The nodes differ in `MASTER_IP`, or several have that address.
    action: Blocks the deployment.
    fix: Make `cdsw.conf` the same everywhere. Give each deployment its own inventory.
  cdsw-node-unseen:
    cause: A node of the deployment is outside `--limit`, and its survey failed.
    action: Warns that its GPU model, driver and `cdsw.conf` were not compared.
    fix: Correct what the message names, and plan the whole deployment.
  cdsw-window-blocked:
    cause: The master has to restart, and a node that must change too is blocked, unreachable or outside `--limit`.
    action: Blocks every node that would take part.
    fix: Run on the whole deployment once every node can change.
  cdsw-window-waits:
    cause: The master has to restart, and some node's reboot or restart was not allowed.
    action: Changes no node that would take part, and leaves it `pending`.
    fix: Run again with `--yes --reboot` when the whole deployment may stop.
  cdsw-window-open:
    cause: >-
      A node failed before CDSW's restart: the master, or one whose `cdsw.conf` is not yet the new
      one.
    action: Does not restart CDSW, and fails the nodes that were waiting for that.
    fix: Repair that node, and run `provision` again.
  cdsw-master-down:
    cause: A running worker has to leave the cluster and join it again, and CDSW is stopped on the master.
    action: Blocks that worker, which could not join.
    fix: Start CDSW on the master, and run `provision` again.
  cdsw-rejoin-stopped:
    cause: As many workers as `--max-failures` have left CDSW's cluster, and failed to join it again.
    action: Lets no other worker leave. They end `skipped`, with their restart still due.
    fix: Repair the worker that failed, and run `provision` again.
  cdsw-config-newer:
    cause: "`cdsw.conf` was written after CDSW's last start, and not by `provision`."
    action: Warns, and restarts nothing.
    fix: If a setting was changed, restart CDSW when its sessions may end.
  cdsw-journal-unreadable:
    cause: "`/var/lib/provision/cdsw.json` is damaged, or of a later format."
    action: Blocks the node.
    fix: >-
      Use the release that wrote it; or make sure that CDSW runs on the node, and remove the file.
  cdsw-release-unknown:
    cause: >-
      `cdsw version` prints no release, so it is unknown whether a worker leaves with `cdsw reset`
      or `cdsw stop`.
    action: Blocks a worker that has to join again.
    fix: Repair CDSW's package.
  cdsw-manager-restart:
    cause: CDSW was installed as a Cloudera parcel, so only Cloudera Manager can restart it.
    action: Warns in the plan, makes the node's changes, and fails the check until CDSW has restarted.
    fix: Turn on GPU support in Cloudera Manager, restart the service there, and run `provision verify`.
  cdsw-command-failed:
    cause: "`cdsw restart`, `reset`, `stop` or `join` failed, or took longer than `provision_cdsw_timeout`."
    action: Fails the node, and touches no further worker. The next run repeats the commands.
    fix: Remove the cause, which `cdsw validate` may name, and run `provision` again.
  cdsw-config-not-in-effect:
    cause: "`provision` has changed `cdsw.conf`, and the restart has not come or was cut short."
    action: Fails the check.
    fix: Run `provision --yes` when CDSW may stop.
  cdsw-not-running:
    cause: CDSW is installed, has no kubelet running, and was not stopped by provision.
    action: Warns in the plan, makes the node's changes, does not start CDSW, and fails the check.
    fix: Start CDSW, and run `provision` again.
  cdsw-not-ready:
    sees: >-
      `Cloudera Data Science Workbench is not ready yet`
    cause: "`cdsw status` fails, or lists no nodes."
    action: Waits for `provision_cdsw_timeout` if the run changed the deployment, then fails the node.
    fix: Read `cdsw status` and `cdsw validate` on the master.
  cdsw-node-not-ready:
    cause: "`cdsw status` does not list a node, or not as ready."
    action: Fails the node, and the master.
    fix: Read `cdsw validate` and `journalctl -u kubelet` on that node.
  cdsw-gpus-differ:
    cause: The column `GPU` of `cdsw status` is not the node's count of GPUs.
    action: Fails the node, and the master.
    fix: Restart CDSW on that node.
  cdsw-volume-broken:
    cause: A container with one GPU's device nodes and the driver volume does not see exactly that GPU.
    action: Fails the node.
    fix: Remove the volume's folder, and run `provision`.
  cdsw-engine-steps:
    cause: CDSW documents no API for the engine whitelist, a project's engine or the GPU limit.
    action: Lists the steps, with the values of the `provision_cdsw_` settings.
    fix: Follow them once in CDSW's web interface.
