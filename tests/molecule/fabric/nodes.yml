---
gpu01:
  gpus: ["20b0"]
  infiniband: 1
  vars: {provision_mig: [3g.20gb, 4g.20gb], provision_platforms: []}
