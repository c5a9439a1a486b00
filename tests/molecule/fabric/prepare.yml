---
- name: Prepare
  hosts: all
  gather_facts: false
  tasks:
    - name: Have Docker run with little locked memory
      ansible.builtin.shell: "docker info && prlimit --pid=$(pidof dockerd) --memlock=65536:"
      changed_when: true
