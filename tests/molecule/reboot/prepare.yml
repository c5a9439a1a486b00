---
- name: Prepare
  hosts: all
  gather_facts: false
  tasks:
    - name: Keep nouveau out of the next boot
      ansible.builtin.shell: echo blacklist nouveau >/etc/modprobe.d/test.conf && update-initramfs -u
      changed_when: true

    - name: Allow the reboot
      ansible.builtin.lineinfile:
        path: "{{ inventory_dir }}/group_vars/all.yml"
        line: 'provision_reboot: true'
      delegate_to: localhost
