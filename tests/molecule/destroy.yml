---
- name: Destroy
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the scenario's lab nodes
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.fleet, destroy, "{{ role }}"]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
