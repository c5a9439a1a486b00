---
- name: Leave CDSW's cluster and join it again
  gpu.provision.cdsw:
    verbs: "{{ __provision_step.verbs }}"
  throttle: 1  # a worker that cannot join stops the others from leaving
  register: __provision_wait
  until: not __provision_wait.provision_waiting | default('')
  retries: 1000000  # the action keeps the deadline
  delay: 1
