---
- name: Prepare
  hosts: all
  gather_facts: false
  tasks:
    - name: Take the driver out of service, and leave a stale CDI spec
      ansible.builtin.shell: |
        set -e
        systemctl stop nvidia-persistenced nvidia-cdi-refresh.path nvidia-cdi-refresh
        modprobe -r nvidia-uvm nvidia
        rm -f /dev/nvidia-uvm
        mkdir -p /etc/cdi
        sed s/595.71.05/590.48.01/ /var/run/cdi/nvidia.yaml >/etc/cdi/nvidia.yaml
        rm /var/run/cdi/nvidia.yaml
      changed_when: true
