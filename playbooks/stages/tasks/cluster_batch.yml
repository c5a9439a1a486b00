---
- name: Admit the batch
  gpu.provision.cluster:
    operation: admit
    batch: "{{ __provision_batch }}"
  run_once: true
  delegate_to: localhost
  register: __provision_admitted

- name: Run the batch's steps
  ansible.builtin.include_tasks: cluster_join.yml
  when: inventory_hostname in __provision_admitted.names
