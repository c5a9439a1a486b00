---
# A task keeps its fork for as long as it is repeated. A new one queues behind the other nodes.
- name: Drain the node
  gpu.provision.drain:
    operation: drain
  register: __provision_drain
  until: __provision_drain.yields | default(false) or not __provision_drain.provision_waiting | default('')
  retries: 1000000  # the action keeps the deadline
  delay: 1

- name: Let other nodes have the fork
  ansible.builtin.include_tasks: drain_again.yml
  when: __provision_drain.yields | default(false)
