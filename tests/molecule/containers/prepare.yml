---
- name: Prepare
  hosts: all
  gather_facts: false
  tasks:
    - name: Give Docker a hand-written config
      ansible.builtin.copy:
        content: '{"log-driver": "local", "runtimes": {"site": {"path": "runc"}}}'
        dest: /etc/docker/daemon.json
        mode: "0600"
