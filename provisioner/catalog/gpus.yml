---
# The first generation whose ranges hold a PCI device id describes that GPU. first_branch is the
# generation's: a board that came out later can need a later release.
generations:
  - {name: Fermi or older, ids: [0000-0f9f, 1040-1140, 1200-1251], last_branch: 390, modules: [proprietary]}
  - {name: Kepler, ids: [0fa0-103f, 1180-11ff, 1280-130b], last_branch: 470, modules: [proprietary]}
  - {name: Maxwell, ids: [1340-1436, 1613-1676, 174d-17fd], last_branch: 580, modules: [proprietary]}
  - {name: Pascal, ids: [15c2-15ff, 1725-172f, 1b00-1d56], last_branch: 580, modules: [proprietary]}
  - {name: Volta, ids: [1d81-1df6], first_branch: 384, last_branch: 580, modules: [proprietary]}
  - {name: Turing, ids: [1e02-1ff9, 2182-21d1], first_branch: 410}
  - {name: Ampere, ids: [2080-20ff, 2200-223f, 2414-25fb], first_branch: 450}
  - {name: Hopper, ids: [2342-2342, 2348-2348], first_branch: 535, modules: [open]}  # GH200
  - {name: Hopper, ids: [2335-2335], first_branch: 550}  # H200
  - {name: Hopper, ids: [2302-23f0], first_branch: 525}
  - {name: Ada, ids: [2681-28f8], first_branch: 525}
  - {name: Blackwell, ids: [2e12-2e12, 3180-3340], first_branch: 580, modules: [open]}  # GB10, B300
  - {name: Blackwell, ids: [2900-2f58], first_branch: 570, modules: [open]}

nvswitch_ids: [1ac2-1ac2, 1ae8-1ae8, 1af0-1aff, 22a0-22ab]

# For nodes where nvidia-smi cannot name the GPU yet.
names:
  "1023": Tesla K40m
  "102d": Tesla K80
  "13f2": Tesla M60
  "15f7": Tesla P100-PCIE-12GB
  "15f8": Tesla P100-PCIE-16GB
  "15f9": Tesla P100-SXM2-16GB
  "17fd": Tesla M40
  "1b38": Tesla P40
  "1bb3": Tesla P4
  "1db1": Tesla V100-SXM2-16GB
  "1db4": Tesla V100-PCIE-16GB
  "1db5": Tesla V100-SXM2-32GB
  "1db6": Tesla V100-PCIE-32GB
  "1db8": Tesla V100-SXM3-32GB
  "1eb8": Tesla T4
  "20b0": NVIDIA A100-SXM4-40GB
  "20b2": NVIDIA A100-SXM4-80GB
  "20b5": NVIDIA A100 80GB PCIe
  "20b7": NVIDIA A30
  "20f1": NVIDIA A100-PCIE-40GB
  "20f3": NVIDIA A800-SXM4-80GB
  "20f5": NVIDIA A800 80GB PCIe
  "2204": NVIDIA GeForce RTX 3090
  "2230": NVIDIA RTX A6000
  "2235": NVIDIA A40
  "2236": NVIDIA A10
  "2237": NVIDIA A10G
  "2321": NVIDIA H100 NVL
  "2322": NVIDIA H800 PCIe
  "2324": NVIDIA H800
  "2329": NVIDIA H20
  "2330": NVIDIA H100 80GB HBM3
  "2331": NVIDIA H100 PCIe
  "2335": NVIDIA H200
  "233b": NVIDIA H200 NVL
  "2342": NVIDIA GH200
  "2348": NVIDIA GH200 144G HBM3e
  "2684": NVIDIA GeForce RTX 4090
  "26b1": NVIDIA RTX 6000 Ada Generation
  "26b5": NVIDIA L40
  "26b9": NVIDIA L40S
  "27b8": NVIDIA L4
  "2901": NVIDIA B200
  "2941": NVIDIA GB200
  "2b85": NVIDIA GeForce RTX 5090
  "2bb5": NVIDIA RTX PRO 6000 Blackwell Server Edition
  "2e12": NVIDIA GB10
  "3182": NVIDIA B300 SXM6 AC
  "31c2": NVIDIA GB300
