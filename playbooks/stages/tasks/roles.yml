---
- name: Check for new work
  gpu.provision.drain:
    operation: guard
    before: start
  register: __provision_guard
  until: not __provision_guard.provision_waiting | default('')
  retries: 1000000  # the action keeps the deadline
  delay: 1
  when: __provision_node.changes and not __provision_stopping

- name: Run the site's pre-tasks
  ansible.builtin.include_tasks: hook.yml
  when: __provision_node.hooks and not __provision_stopping
  vars:
    __provision_hook: pre-tasks

- name: Check for work that began during the pre-tasks
  gpu.provision.drain:
    operation: guard
    before: start
  register: __provision_guard
  until: not __provision_guard.provision_waiting | default('')
  retries: 1000000  # the action keeps the deadline
  delay: 1
  when: __provision_node.hooks and __provision_tasks.file is defined and not __provision_stopping

- name: Save the GPUs' power limits and compute modes
  gpu.provision.gpu_settings:
    operation: save
  when: __provision_node.gpu_settings and not __provision_stopping

# One task a role, not a loop: under the free strategy, looped includes can run out of order.
# The roles' arguments are the settings, which the run has validated already.
- name: Change the packages, the kernel and the driver
  ansible.builtin.include_tasks: driver.yml
  when: __provision_node.changes and not __provision_stopping
  vars:
    __provision_carry_on: "{{ __provision_node.replaces_driver or not __provision_stopping }}"

- name: Check for new containers
  gpu.provision.drain:
    operation: guard
    before: engine
  register: __provision_guard
  until: not __provision_guard.provision_waiting | default('')
  retries: 1000000  # the action keeps the deadline
  delay: 1
  when: "'containers' in __provision_node.steps and not __provision_stopping"

- name: Set up containers
  ansible.builtin.include_role:
    name: gpu.provision.containers
    rolespec_validate: false
  when: "'containers' in __provision_node.steps and not __provision_stopping"
  vars:
    __provision_step: "{{ __provision_node.steps.containers }}"

- name: Check for new work on the GPUs
  gpu.provision.drain:
    operation: guard
    before: activate
  register: __provision_guard
  until: not __provision_guard.provision_waiting | default('')
  retries: 1000000  # the action keeps the deadline
  delay: 1
  when: "'activate' in __provision_node.steps and not __provision_stopping"

- name: Bring the GPUs into service
  ansible.builtin.include_role:
    name: gpu.provision.activate
    rolespec_validate: false
  when: "'activate' in __provision_node.steps and not __provision_stopping"
  vars:
    __provision_step: "{{ __provision_node.steps.activate }}"

- name: Restore the GPUs' power limits and compute modes
  gpu.provision.gpu_settings:
    operation: restore
  when: __provision_node.gpu_settings

- name: Prepare the node for its platforms
  ansible.builtin.include_tasks: tasks/platforms.yml
  when: "'platforms' in __provision_node.steps and not __provision_stopping"

- name: Run the site's post-tasks
  ansible.builtin.include_tasks: hook.yml
  when: __provision_node.hooks and not __provision_stopping
  vars:
    __provision_hook: post-tasks

- name: Verify
  ansible.builtin.include_role:
    name: gpu.provision.verify
    rolespec_validate: false
  when: "'verify' in __provision_node.steps and not __provision_stopping"
  vars:
    __provision_step: "{{ __provision_node.steps.verify }}"
