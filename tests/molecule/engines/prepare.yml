---
- name: Prepare
  hosts: all
  gather_facts: false
  tasks:
    - name: Keep the driver, and take away Docker, its containerd and the CDI spec
      ansible.builtin.shell: |
        set -e
        dpkg --purge docker.io docker-cli containerd runc
        rm -f /var/run/cdi/*
      changed_when: true
