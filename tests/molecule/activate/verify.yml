---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: The persistence daemon runs  # noqa: command-instead-of-module
      ansible.builtin.command: systemctl is-active nvidia-persistenced
      changed_when: false

    - name: The device for CUDA exists
      ansible.builtin.command: test -c /dev/nvidia-uvm
      changed_when: false

    - name: The CDI spec names both GPUs
      ansible.builtin.command: nvidia-ctk cdi list
      register: seen
      failed_when: >-
        seen.stdout_lines | select('search', 'gpu=GPU-') | length != 2
      changed_when: false

    - name: The stale spec names the installed driver again
      ansible.builtin.command: grep libcuda.so.595.71.05 /etc/cdi/nvidia.yaml
      changed_when: false
