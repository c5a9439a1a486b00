---
- name: An HGX board with seven GPUs has lost one
  node: hgx
  collected: {gpus: &seven ["2330", "2330", "2330", "2330", "2330", "2330", "2330"]}
  state: blocked
  findings: [gpu-missing]
  says: [7 GPUs of the 8, "provision_gpu_count: 7"]

- name: Unless that is meant
  node: hgx
  collected: {gpus: *seven}
  settings: {provision_gpu_count: 7}
  quiet: [gpu-missing]

- name: A display card does not make up for it
  node: hgx
  collected: {gpus: ["2330", "2330", "2330", "2330", "2330", "2330", "2330", "1fb2"]}
  findings: [gpu-missing]

- name: A GPU that a virtual machine has is not missing
  node: hgx
  collected:
    gpus: ["2330", "2330", "2330", "2330", "2330", "2330", "2330", "2330 vfio-pci"]
    smi: {gpus: [0, 1, 2, 3, 4, 5, 6]}
  findings: [gpu-passthrough]

- name: Twelve NVSwitches mean two boards
  node: hgx
  collected:
    gpus: ["20b0", "20b0", "20b0", "20b0", "20b0", "20b0", "20b0", "20b0"]
    devices: [&a100 "1af1 0680", *a100, *a100, *a100, *a100, *a100, *a100, *a100, *a100, *a100, *a100, *a100]
  findings: [gpu-missing]
  says: [8 GPUs of the 16]

- name: A guest with all the switches has the whole board
  node: hgx
  collected:
    gpus: &four ["2330", "2330", "2330", "2330"]
    fabric: &guest {virtualization: {status: 0, stdout: "kvm\n"}}
  findings: [gpu-missing]

- name: A guest with half the switches has half the GPUs
  node: hgx
  collected: {gpus: *four, devices: &half ["22a3 0680", "22a3 0680"], fabric: *guest}
  quiet: [gpu-missing]

- name: But not three
  node: hgx
  collected: {gpus: &three ["2330", "2330", "2330"], devices: *half, fabric: *guest}
  findings: [gpu-missing]
  says: [3 GPUs of the 4]

- name: On bare metal, half the switches are half a board lost
  node: hgx
  collected: {gpus: *four, devices: *half}
  findings: [gpu-missing]

- name: A four-GPU board without switches has lost one
  node: hgx
  collected: {gpus: *three, devices: []}
  findings: [gpu-missing]
  says: [3 GPUs of the 4]

- name: With four it is whole, and needs no fabric manager
  node: converged
  collected: {gpus: *four, fabric: &metal {virtualization: {status: 1, stdout: "none\n"}}}
  state: ok
  quiet: [gpu-missing]

- name: A guest without switches may have any share
  node: converged
  collected: {gpus: *three, fabric: *guest}
  quiet: [gpu-missing]

- name: Except all but one
  node: converged
  collected: {gpus: *seven, fabric: *guest}
  findings: [gpu-missing]

- name: PCIe cards come in any number
  node: converged
  collected: {gpus: ["2331", "2331", "2331"], fabric: *metal}
  quiet: [gpu-missing]

- name: A B200 board is counted by its bridge
  collected:
    gpus: ["2901", "2901", "2901", "2901", "2901", "2901"]
    fabric: {bridges: {/sys/class/infiniband/mlx5_0/device: null}}
  findings: [gpu-missing]
  says: [6 GPUs of the 8]
