---
- name: Create
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Boot the scenario's lab nodes
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.fleet, create, "{{ role }}", "{{ stage }}"]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
      vars:
        stage: "{{ lookup('env', 'STAGE') or 'bare' }}"
