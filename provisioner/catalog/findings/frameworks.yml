---
title: Framework checks
entries:
  framework-passed:
    cause: The check computed the right result on a GPU.
    action: Says what it computed, and where.
    fix: Nothing to do.
  framework-failed:
    cause: The image is unavailable or lacks the framework, or the program failed or took too long.
    action: Fails the node, and quotes the program's last output.
    fix: Name another image, or raise `provision_frameworks_timeout`.
  framework-not-on-gpu:
    sees: >-
      `Cannot assign a device for operation`
    cause: The framework is built for the CPU, or for a CUDA that the driver does not serve.
    action: Fails the node.
    fix: Name another image.
  framework-wrong-result:
    cause: The GPU computed a wrong matrix product, or a loss that is not a number.
    action: Fails the node.
    fix: Run `provision verify --deep`, and take the node out of service if it happens again.
  framework-skipped:
    cause: A GPU is in use or has been given to a job, and a framework would take all of its memory.
    action: Warns.
    fix: Verify again when the node is idle.
  framework-needs-engine:
    cause: The node's engine is not Docker or Podman.
    action: Blocks the node.
    fix: Leave the node out of the check.
