---
- name: Report
  hosts: all
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Report the outcome
      gpu.provision.report:
