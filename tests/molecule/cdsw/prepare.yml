---
- name: Prepare
  hosts: all
  gather_facts: false
  tasks:
    - name: Keep the config for comparison
      ansible.builtin.copy:
        src: /etc/cdsw/config/cdsw.conf
        dest: /root/cdsw.conf
        remote_src: true
        mode: "0600"
