---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: The driver's packages are at the wanted version
      ansible.builtin.command: dpkg-query --show nvidia-kernel-open-dkms libcuda1 nvidia-persistenced
      register: seen
      failed_when: >-
        seen.stdout_lines | select('search', '595.71.05-1') | length != 3
      changed_when: false

    - name: The tools, the headers, Docker and the toolkit are there
      ansible.builtin.command: >-
        ls /usr/bin/gcc /usr/sbin/dkms /lib/modules/6.12.10-1-lab/build /usr/sbin/dockerd
        /usr/bin/nvidia-ctk
      changed_when: false

    - name: No kernel came along
      ansible.builtin.command: ls /boot
      register: seen
      failed_when: >-
        '6.12.20' in seen.stdout
      changed_when: false

    - name: An upgrade sees the newer kernel, and leaves the driver alone
      ansible.builtin.command: apt --simulate full-upgrade
      register: seen
      failed_when: >-
        'Inst linux-image' not in seen.stdout or seen.stdout is search('Inst (lib)?(nvidia|cuda)')
      changed_when: false
