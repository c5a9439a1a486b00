---
- name: Empty the image's package cache
  gpu.provision.command:
    argv: "{{ __provision_step.clean }}"
  changed_when: true
