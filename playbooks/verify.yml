---
- name: Run nvidia-smi and the test container, and change no configuration
  ansible.builtin.import_playbook: site.yml
  vars:
    __provision_mode: verify
