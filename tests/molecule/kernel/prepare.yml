---
- name: Prepare
  hosts: all
  gather_facts: false
  tasks:
    - name: Expect nouveau to hold the GPUs
      ansible.builtin.command: ls /sys/module/nouveau
      changed_when: false
