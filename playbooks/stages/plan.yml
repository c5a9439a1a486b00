---
# These tasks never fail for one node: what goes wrong there becomes its outcome.
- name: Survey and plan
  hosts: all
  strategy: ansible.builtin.linear
  gather_facts: false
  become: true
  tasks:
    - name: Check the settings
      <<: &for_all_nodes
        run_once: true
        delegate_to: localhost
        become: false
        any_errors_fatal: true
      gpu.provision.prepare:
      register: __provision_run

    - name: Survey
      gpu.provision.survey:

    - name: Plan
      <<: *for_all_nodes
      gpu.provision.plan:
        rehearsals: 0
      register: __provision_fleet

    - name: Stop if no node needs packages
      ansible.builtin.meta: end_play
      when: not __provision_fleet.asking

    - name: Ask apt what it offers and what it would do
      gpu.provision.rehearse:

    - name: Plan with the offers
      <<: *for_all_nodes
      gpu.provision.plan:
        rehearsals: 1
      register: __provision_fleet

    - name: Stop if apt has rehearsed every plan
      ansible.builtin.meta: end_play
      when: not __provision_fleet.asking

    - name: Rehearse the chosen versions
      gpu.provision.rehearse:

    - name: Plan with the rehearsal
      <<: *for_all_nodes
      gpu.provision.plan:
        rehearsals: 2

- name: Hand out the plans
  hosts: all
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Stop at the plan
      ansible.builtin.meta: end_play
      when: __provision_run.mode == 'plan'

    - name: Read the plan
      gpu.provision.orders:
      register: __provision_node
