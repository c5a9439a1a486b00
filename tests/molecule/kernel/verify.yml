---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: Both rivals are blacklisted
      ansible.builtin.command: grep --recursive --no-filename ^blacklist /etc/modprobe.d
      register: seen
      failed_when: >-
        ['blacklist nouveau', 'blacklist nova_core'] is not subset(seen.stdout_lines)
      changed_when: false

    - name: Reboot
      ansible.builtin.reboot:

    - name: The initramfs has kept nouveau out
      ansible.builtin.command: ls /sys/module
      register: seen
      failed_when: >-
        'nouveau' in seen.stdout_lines or 'nvidia' not in seen.stdout_lines
      changed_when: false
