---
- name: Say what would change, and change nothing
  ansible.builtin.import_playbook: site.yml
  vars:
    __provision_mode: plan
