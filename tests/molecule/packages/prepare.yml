---
- name: Prepare
  hosts: all
  gather_facts: false
  tasks:
    - name: Ask for a driver that is not the newest
      ansible.builtin.lineinfile:
        path: "{{ inventory_dir }}/group_vars/all.yml"
        line: 'provision_driver_version: "595.71.05"'
      delegate_to: localhost
