---
- name: Prepare
  hosts: all
  gather_facts: false
  tasks:
    - name: Take the driver out of service
      ansible.builtin.shell: |
        set -e
        systemctl stop nvidia-persistenced nvidia-cdi-refresh.path nvidia-cdi-refresh
        modprobe -r nvidia-uvm nvidia
        rm -f /dev/nvidia-uvm /var/run/cdi/nvidia.yaml
      changed_when: true
