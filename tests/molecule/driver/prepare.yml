---
- name: Prepare
  hosts: all
  gather_facts: false
  tasks:
    - name: Lose the built module
      ansible.builtin.command: dkms uninstall nvidia/595.71.05 -k 6.12.10-1-lab
      changed_when: true

    - name: Leave behind another version's folder, and options that no setting asks for
      ansible.builtin.shell: |
        mkdir /var/lib/dkms/nvidia/550.54.15
        echo options nvidia NVreg_EnableMSI=0 >/etc/modprobe.d/provision-options.conf
        update-initramfs -u
      changed_when: true
