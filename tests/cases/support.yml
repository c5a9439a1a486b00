---
- name: Another OS is refused, with those that are supported
  collected: {os: {ID: arch, VERSION_ID: null, PRETTY_NAME: Arch Linux}}
  state: blocked
  findings: [os-unsupported]
  says: [Ubuntu 22.04, Debian 13]

- name: An Ubuntu that is not an LTS is refused
  node: ubuntu
  collected: {os: {VERSION_ID: "25.04"}}
  findings: [os-unsupported]

- name: Another architecture is refused
  collected: {machine: ppc64le}
  findings: [os-unsupported]

- name: Any OS can be verified
  node: adopted
  collected: {os: {ID: arch}}
  settings: {provision_driver_source: none}
  state: ok
  findings: [os-unsupported]
  says: [--runtime=nvidia]

- name: WSL is not taken for a node without a GPU
  node: cpu
  collected: {paths: {/dev/dxg: 1}}
  findings: [os-unsupported]

- name: A GPU that a virtual machine has is left alone
  node: converged
  collected: {gpus: ["20b0", "20b0 vfio-pci"], smi: {gpus: [0]}}
  state: ok
  findings: [gpu-passthrough]

- name: An NVSwitch system is told that it lacks the fabric manager
  node: converged
  collected: {devices: ["22a3 0680"]}
  findings: [fabric-manager-unfit]

- name: NVIDIA's audio and Ethernet devices are neither GPUs nor switches
  node: cpu
  collected: {devices: ["03ef 0680", "10f8 0403"]}
  changes: []

- name: A platform that this release lacks is refused
  node: cpu
  settings: {provision_platforms: [slurm]}
  findings: [platform-unsupported]
