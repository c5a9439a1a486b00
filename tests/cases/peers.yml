---
- name: A driver that differs from most is pointed out, and kept
  node: converged
  others: &newer
    gpu02: &other {node: adopted, collected: {libraries: 595.91.07, loaded: 595.91.07 open}}
    gpu03: *other
  state: ok
  findings: [peer-driver-differs]
  says: [have 595.91.07]
- name: One against one is no majority
  node: converged
  others: {gpu02: *other}
  quiet: [peer-driver-differs]
- name: The majority is not pointed out
  node: converged
  others: {gpu02: {node: converged}, gpu03: *other}
  quiet: [peer-driver-differs]
- name: A version that the settings ask for is no difference
  node: converged
  settings: {provision_driver_version: "595.71.05"}
  others: *newer
  quiet: [peer-driver-differs]
- name: A difference that the plan removes is not pointed out
  node: converged
  settings: {provision_upgrade: true}
  others: *newer
  quiet: [peer-driver-differs]
- name: Nodes of another OS are no peers for the driver
  node: converged
  others:
    gpu02: &bookworm
      node: adopted
      collected: {libraries: 595.91.07, os: {VERSION_ID: "12", VERSION_CODENAME: bookworm}}
    gpu03: *bookworm
  quiet: [peer-driver-differs]

- name: One card with another VBIOS is pointed out
  node: converged
  collected:
    smi:
      only:
        0: &usual <vbios_version>92.00.36.00.02</vbios_version>
        1: <vbios_version>92.00.19.00.01</vbios_version>
  others:
    gpu02: &flashed {node: converged, collected: {smi: {extra: *usual}}}
    gpu03: *flashed
  findings: [peer-vbios-differs]
  says: [92.00.19.00.01]
- name: Another GPU model has its own VBIOS
  node: converged
  collected: {gpus: ["2330", "2330"], smi: {extra: <vbios_version>96.00.A5.00.01</vbios_version>}}
  others: {gpu02: *flashed, gpu03: *flashed}
  quiet: [peer-vbios-differs]

- name: A node with fewer GPUs than most is pointed out
  node: converged
  collected: {gpus: ["20b0"]}
  others: &two {gpu02: {node: converged}, gpu03: {node: bare}}
  findings: [peer-gpu-count-differs]
  says: ["has 1 GPU, and most nodes with its GPU model have 2 GPUs"]
- name: A count that the settings state is no difference
  node: converged
  collected: {gpus: ["20b0"]}
  settings: {provision_gpu_count: 1}
  others: *two
  quiet: [peer-gpu-count-differs]
