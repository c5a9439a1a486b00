---
title: Platforms
entries:
  platform-leader-failed:
    cause: A step that the other nodes of a cluster depend on, such as starting its master, failed.
    action: Leaves the verified node out of the cluster, as `skipped`.
    fix: Correct the error on the node that it names, and run provision again.
  platform-leader-waits:
    cause: >-
      A step that the other nodes of a cluster depend on was postponed, as when the cluster's work
      outlasted `--drain-timeout`.
    action: Leaves the verified node `pending`.
    fix: See the finding of the node that it names, and run provision again.
  survey-lacks-platform:
    cause: The saved survey was taken before the node had this platform in its settings.
    action: Blocks the node.
    fix: Save the survey again.
