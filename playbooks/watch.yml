---
# One round of the command's watch, where that drains. It does so only with __provision_drains_faulty.
- name: Survey and plan
  ansible.builtin.import_playbook: stages/plan.yml
  vars:
    __provision_mode: plan

- name: Drain the faulty nodes
  ansible.builtin.import_playbook: stages/faults.yml

- name: Report
  ansible.builtin.import_playbook: stages/report.yml
