---
- name: Label the node, and run the RDMA device plugin on it
  gpu.provision.kubectl:
    apply: "{{ __provision_step.objects }}"
    force: true  # the plan has only objects of provision's own
    node: "{{ __provision_step.node }}"
    labels: "{{ __provision_step.labels }}"
  when: __provision_step.objects | length > 0 or __provision_step.labels | length > 0

- name: Wait for the jobs in the release's pods
  gpu.provision.wmlce:
    wait: true
  register: __provision_wait
  until: not __provision_wait.provision_waiting | default('')
  retries: 1000000  # the action keeps the deadline
  delay: 1
  when: __provision_step.deploy is not none or __provision_step.runtime_class is not none

- name: Install or upgrade the release
  gpu.provision.wmlce:
    deploy: "{{ __provision_step.deploy }}"
  when: __provision_step.deploy is not none

- name: Give its pods NVIDIA's runtime
  gpu.provision.wmlce:
    runtime_class: "{{ __provision_step.runtime_class }}"
  when: __provision_step.runtime_class is not none
