---
gpu01:
  os: rocky9
  vars:
    # Neither is the newest, and the branch is not the default stream's.
    provision_driver_version: "580.126.09"
    provision_toolkit_version: "1.19.1"
    provision_engine: podman
    provision_reboot: true
