---
# Plan as site.yml does, then run one role alone. On the second pass, the role must find nothing
# left of its part of the plan.
- name: Survey and plan
  ansible.builtin.import_playbook: ../../playbooks/stages/plan.yml

- name: Run the role
  hosts: all
  gather_facts: false
  tasks:
    - name: Expect a plan that can be carried out
      ansible.builtin.assert:
        that: __provision_node.provision.outcome.state in ('ok', 'pending')
        fail_msg: "{{ __provision_node.provision.outcome | to_nice_yaml }}"
        quiet: true

    - name: Run the role
      ansible.builtin.include_role:
        name: gpu.provision.{{ role }}
      when: role in steps
      vars:
        steps: "{{ __provision_node.steps | combine(__provision_node.steps.platforms | default({})) }}"
        __provision_step: "{{ steps[role] }}"

    - name: Remove the dry run's package lists
      gpu.provision.tidy:
      when: __provision_node.keeps_lists
