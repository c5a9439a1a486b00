---
- name: Do the whole job
  ansible.builtin.import_playbook: ../../playbooks/site.yml
