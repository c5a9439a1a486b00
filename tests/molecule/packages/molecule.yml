---
ansible:
  env:
    STAGE: bare
