---
- name: Create the pods' SSH key
  gpu.provision.wmlce:
    namespace: "{{ __provision_step.namespace }}"
    secret: true
  when: __provision_step.secret

- name: Wait for the jobs in the release's pods
  gpu.provision.wmlce:
    wait: true
  register: __provision_wait
  until: not __provision_wait.provision_waiting | default('')
  retries: 1000000  # the action keeps the deadline
  delay: 1
  when: __provision_step.remove

- name: Remove the release
  gpu.provision.wmlce:
    remove: true
  when: __provision_step.remove
