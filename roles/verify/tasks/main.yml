---
- name: Verify
  gpu.provision.verify:
