---
- name: Verify Podman
  hosts: engines-podman
  gather_facts: false
  tasks:
    - name: A container that asks for one GPU gets that one
      ansible.builtin.command: >-
        podman run --rm --network none --device nvidia.com/gpu=1 {{ provision_test_image }} ls /dev
      register: seen
      failed_when: seen.stdout_lines | select('match', 'nvidia[0-9]') | list != ['nvidia1']
      changed_when: false

- name: Verify containerd
  hosts: engines-containerd
  gather_facts: false
  tasks:
    - name: The merged config has the runtime, CDI, runc and Debian's own setting
      ansible.builtin.command: containerd config dump
      register: seen
      failed_when: wanted is not subset(seen.stdout_lines | map('trim'))
      changed_when: false
      vars:
        wanted:
          - BinaryName = "/usr/bin/nvidia-container-runtime"
          - enable_cdi = true
          - '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]'
          - bin_dir = "/usr/lib/cni"

    - name: The daemon started its CRI plugin with that runtime
      ansible.builtin.command: journalctl --unit containerd --grep "Start cri plugin" --lines 1
      register: seen
      failed_when: "'BinaryName:/usr/bin/nvidia-container-runtime' not in seen.stdout"
      changed_when: false
