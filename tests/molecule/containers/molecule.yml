---
ansible:
  env:
    STAGE: packaged
