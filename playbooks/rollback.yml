---
# With --check it stops at the plan.
- name: Undo the newest run
  ansible.builtin.import_playbook: site.yml
  vars:
    __provision_is_rollback: true
