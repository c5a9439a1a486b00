---
- name: Write the units and limits
  gpu.provision.files:
    write: "{{ __provision_step.files }}"
