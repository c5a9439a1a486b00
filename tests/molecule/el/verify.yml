---
- name: Verify
  hosts: all
  gather_facts: false
  vars:
    kernel: 5.14.0-503.11.1.el9_5
  tasks:
    - name: The driver's packages are at the wanted version # noqa: command-instead-of-module
      ansible.builtin.command: >-
        rpm --query --queryformat '%{evr}\n' kmod-nvidia-open-dkms nvidia-driver-cuda
        nvidia-driver-cuda-libs libnvidia-ml nvidia-modprobe nvidia-persistenced
      register: seen
      failed_when: seen.stdout_lines | unique != ['3:580.126.09-1.el9']
      changed_when: false

    - name: The branch's stream is enabled
      ansible.builtin.command: dnf --quiet module list --enabled nvidia-driver
      register: seen
      failed_when: >-
        '580-open [e]' not in seen.stdout
      changed_when: false

    - name: No kernel came along with DKMS # noqa: command-instead-of-module
      ansible.builtin.command: rpm --query --queryformat '%{evr}\n' kernel-core kernel-devel
      register: seen
      failed_when: seen.stdout_lines != [kernel, kernel]
      changed_when: false

    - name: An upgrade sees the newer kernel, and leaves the driver and the toolkit alone
      ansible.builtin.command: dnf --assumeno upgrade
      register: seen
      failed_when: seen.stdout is not search('(?m)^ kernel-core ') or seen.stdout is search('(?m)^ \S*nvidia')
      changed_when: false

    - name: The initramfs bars nouveau
      ansible.builtin.shell: lsinitrd /boot/initramfs-{{ kernel }}.*.img 'etc/modprobe.d/*'
      register: seen
      failed_when: >-
        'blacklist nouveau' not in seen.stdout_lines
      changed_when: false

    - name: Reboot
      ansible.builtin.reboot:

    - name: SELinux still enforces, and lets containers use devices
      ansible.builtin.shell: getenforce && getsebool container_use_devices
      register: seen
      failed_when: seen.stdout_lines != ['Enforcing', 'container_use_devices --> on']
      changed_when: false

    - name: A container sees both GPUs
      ansible.builtin.command: >-
        podman run --rm --network none --device nvidia.com/gpu=all {{ provision_test_image }} nvidia-smi -L
      register: seen
      failed_when: seen.stdout_lines | select('match', 'GPU ') | length != 2
      changed_when: false
