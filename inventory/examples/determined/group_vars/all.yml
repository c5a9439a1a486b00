---
provision_platforms: [determined]
provision_determined_version: 0.38.1
# With several nodes, one shared file system must be mounted here on each.
provision_determined_checkpoints: /var/lib/determined/checkpoints
