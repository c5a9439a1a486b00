---
title: Rollback
entries:
  rolled-back:
    cause: The node worked before an upgrade and failed after it. Its other findings say how.
    action: Has taken it back, verified it and returned it to service. It counts as failed.
    fix: See to the failure, then run with `--retry`; or choose another version.
  rolled-back-before:
    cause: The plan has a version with which this node failed, and from which it was rolled back.
    action: Blocks the node.
    fix: Choose another version, or give `--retry`.
  rollback-failed:
    cause: >-
      The node could not go back by itself, its rollback stopped at a step, or it is back and still
      fails verification.
    action: Leaves it `failed`, and drained if it was.
    fix: See to its other findings, then run `provision rollback`.
  rollback-unavailable:
    cause: >-
      The earlier driver or toolkit is not on the node, and no repository or bundle has it; or what
      the node kept has been damaged.
    action: >-
      Blocks a rollback. Blocks the upgrade of a node whose driver works, unless `--no-rollback` is
      given; otherwise warns.
    fix: Put the earlier package files in `/var/lib/provision/packages` on the node.
  rollback-run-unknown:
    cause: >-
      A node could not be surveyed, or its restore points are damaged. The newest run may have
      changed only that node, and the others would then go back past an older change.
    action: Blocks the nodes that would go back, and names the newest run that it found.
    fix: If that is the run to undo, leave the unseen node out with `--limit`.
  rollback-partial:
    cause: >-
      Something cannot go back: updated OS packages that are no longer offered, a kernel that the
      boot loader does not start, a MIG layout, an SELinux boolean or CDSW's config.
    action: Warns, and takes the rest back.
    fix: The finding says how to do that part.
  rollback-conflict:
    cause: Software that came later depends on the packages that would go.
    action: Blocks the rollback.
    fix: Remove or downgrade that software first.
  rollback-replaces-edits:
    cause: A file that the change wrote has been edited since.
    action: Copies it to `/var/lib/provision/replaced`, and puts the earlier file back.
    fix: Take from the copy what you still want.
  rollback-would-uninstall:
    cause: The node's last change gave it its first driver or toolkit.
    action: Blocks the rollback.
    fix: Leave the node out with `--limit`, or give `--uninstall`.
  nothing-to-roll-back:
    cause: >-
      The node keeps no record of a change, its last one has been undone already, or the newest run
      did not change it.
    action: Only verifies it.
    fix: >-
      To undo the run before, give `--further`. To undo each node's own last change, give `--each`.
  settings-ahead:
    cause: A rollback changes nodes, and not the inventory.
    action: Names the settings that would bring the change back.
    fix: Give them their earlier values.
