---
- name: Prepare
  hosts: all
  gather_facts: false
  tasks:
    - name: Remove the test image
      ansible.builtin.command: docker image rm {{ provision_test_image }}
      changed_when: true
