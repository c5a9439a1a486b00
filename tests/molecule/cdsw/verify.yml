---
- name: Verify
  hosts: all
  gather_facts: false
  vars:
    volume: /var/lib/nvidia-docker/volumes/nvidia_driver/595.71.05
  tasks:
    - name: Only the two GPU lines have changed, alike on every node
      ansible.builtin.command: >-
        diff --old-line-format= --unchanged-line-format= /root/cdsw.conf /etc/cdsw/config/cdsw.conf
      register: seen
      failed_when: >-
        seen.stdout_lines != ['NVIDIA_GPU_ENABLE="true"', 'NVIDIA_LIBRARY_PATH="' ~ volume ~ '/"']
      changed_when: false

    - name: No other line is gone
      ansible.builtin.command: diff --ignore-matching-lines=^NVIDIA_ /root/cdsw.conf /etc/cdsw/config/cdsw.conf
      changed_when: false

    - name: The GPU node alone has the volume, with whole links
      ansible.builtin.command: >-
        ls -L {{ volume }}/bin/nvidia-smi {{ volume }}/lib64/libcuda.so {{ volume
        }}/lib64/libnvidia-ml.so.1
      register: seen
      failed_when: >-
        (seen.rc == 0) != ('gpu' in inventory_hostname)
      changed_when: false
