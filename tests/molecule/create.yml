---
- name: Create
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Boot the scenario's lab nodes
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.fleet, create, "{{ role }}", "{{ lookup('env', 'STAGE') }}"]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
