---
ansible:
  env:
    STAGE: converged
