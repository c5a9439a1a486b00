---
gpu01: {}
cpu01: {stage: bare, gpus: []}
