---
- name: A new node takes its peers' version
  others: {gpu02: {node: converged}}
  wanted: 595.71.05

- name: A node with another GPU model is no peer
  others: {gpu02: {node: converged, collected: {gpus: ["2330"]}}}
  wanted: 595.91.07

- name: A peers' version that is gone is not silently replaced
  others: {gpu02: {node: converged}}
  apt: {nvidia: {nvidia-kernel-open-dkms: [595.91.07-1]}}
  findings: [driver-unavailable]
  says: [--upgrade]

- name: The newest version is the newest that every node's mirror has
  others:
    gpu02:
      apt: {nvidia: {nvidia-kernel-open-dkms: [595.71.05-1], libnvidia-container1: [1.19.1-1]}}
  wanted: 595.71.05
  says: [nvidia-container-toolkit=1.19.1-1]

- name: A node without a GPU gets nothing
  node: cpu
  state: ok
  changes: []

- name: A CDSW node without a GPU gets the GPU nodes' path, and no volume
  node: cpu
  settings: &cdsw {provision_platforms: [cdsw]}
  others: {gpu02: {settings: *cdsw}}
  changes: [cdsw-config]
  says: [/var/lib/nvidia-docker/volumes/nvidia_driver/595.91.07/]

- name: A CDSW node with a GPU gets the volume too
  node: converged
  settings: *cdsw
  changes: [cdsw-volume, cdsw-config]

- name: A cdsw.conf that is right is left alone, however it is quoted
  node: cpu
  settings: *cdsw
  collected:
    files:
      /etc/cdsw/config/cdsw.conf: |
        NVIDIA_GPU_ENABLE=false
        export NVIDIA_GPU_ENABLE=true # for the new nodes
        NVIDIA_LIBRARY_PATH='/var/lib/nvidia-docker/volumes/nvidia_driver/595.71.05/'
  others: {gpu02: {node: converged, settings: *cdsw}}
  changes: []

- name: Without a GPU node in the run the path cannot be known
  node: cpu
  settings: *cdsw
  findings: [cdsw-driver-unknown]

- name: A blocked node does not stop its deployment, which is told that it differs
  node: cpu
  settings: *cdsw
  others:
    gpu02: {settings: *cdsw}
    gpu03: {settings: *cdsw, collected: {gpus: ["1091"]}}
  changes: [cdsw-config]
  findings: [cdsw-config-differs]
  says: [gpu03]

- name: One deployment cannot have two drivers
  node: converged
  settings: *cdsw
  others: {gpu02: {settings: {provision_platforms: [cdsw], provision_driver_version: "595.91.07"}}}
  findings: [cdsw-drivers-differ]

- name: One deployment cannot have two GPU models
  settings: *cdsw
  others: {gpu02: {settings: *cdsw, collected: {gpus: ["2330"]}}}
  findings: [cdsw-gpu-unsupported]

- name: A new CDSW node takes its deployment's driver, whatever its OS
  node: ubuntu
  settings: *cdsw
  apt: {nvidia: {nvidia-dkms-open: [595.91.07-1ubuntu1, 595.71.05-1ubuntu1]}}
  others: {gpu02: {node: converged, settings: *cdsw}}
  wanted: 595.71.05
