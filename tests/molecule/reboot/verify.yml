---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: The node has come back without nouveau
      ansible.builtin.command: ls /sys/module
      register: seen
      failed_when: >-
        'nouveau' in seen.stdout_lines
      changed_when: false
