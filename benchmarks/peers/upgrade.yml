---
# A rolling driver upgrade with no reboot, and tuned: no facts, one refresh of the package lists,
# and the download before the drain.
- name: Upgrade the driver
  hosts: all
  become: true
  serial: 2
  max_fail_percentage: 0
  gather_facts: false
  vars:
    driver: "{{ provision_driver_version }}"
    packages:
      - nvidia-kernel-open-dkms
      - nvidia-driver-cuda
      - nvidia-persistenced
      - libnvidia-cfg1
  tasks:
    - name: Pin the version
      ansible.builtin.replace:
        path: /etc/apt/preferences.d/00-provision-driver.pref
        regexp: '\d{3}\.\d+\.\d+'
        replace: "{{ driver }}"

    - name: Download the packages
      ansible.builtin.shell: >-  # noqa: command-instead-of-module (apt has no download-only)
        apt-get update && apt-get install --yes --download-only {{ packages | join(' ') }}
      changed_when: true

    - name: Drain the node
      ansible.builtin.shell: "{{ provision_drain_command }}"  # noqa: command-instead-of-shell
      delegate_to: localhost
      become: false
      changed_when: true

    - name: Unload the module
      ansible.builtin.shell: >-  # noqa: command-instead-of-module (one round trip for both)
        systemctl stop nvidia-persistenced && modprobe --remove nvidia_uvm nvidia
      changed_when: true

    - name: Install the packages
      ansible.builtin.apt:
        name: "{{ packages }}"
        state: latest  # noqa: package-latest (the pin decides)
        install_recommends: false

    - name: Load the module
      ansible.builtin.shell: |
        set -e
        systemctl restart provision-nvidia-devices nvidia-persistenced
        nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml
      changed_when: true

    - name: Run nvidia-smi
      ansible.builtin.command: nvidia-smi -L
      register: gpus
      changed_when: false

    - name: Run the test container, by the runtime and by CDI
      ansible.builtin.command: >-
        docker run --rm {{ item }} --entrypoint nvidia-smi {{ provision_test_image }} -L
      register: container
      changed_when: false
      failed_when: container.stdout != gpus.stdout
      loop: [--gpus all, --runtime=nvidia --gpus all, --device nvidia.com/gpu=all]

    - name: Resume the node
      ansible.builtin.shell: "{{ provision_resume_command }}"  # noqa: command-instead-of-shell
      delegate_to: localhost
      become: false
      changed_when: true
