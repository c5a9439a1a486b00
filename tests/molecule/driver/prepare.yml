---
- name: Prepare
  hosts: all
  gather_facts: false
  tasks:
    - name: Lose the built module
      ansible.builtin.command: dkms uninstall nvidia/595.71.05 -k 6.12.10-1-lab
      changed_when: true
