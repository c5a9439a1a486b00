---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: The running Docker has the site's settings, the runtime and CDI
      ansible.builtin.command: docker info --format json
      register: seen
      failed_when: >-
        info.LoggingDriver != 'local' or ['site', 'nvidia'] is not subset(info.Runtimes) or not info.CDISpecDirs
      changed_when: false
      vars:
        info: "{{ seen.stdout | from_json }}"

    - name: The config and its one backup are as private as before
      ansible.builtin.command: find /etc/docker -name daemon.json* -printf %m,
      register: seen
      failed_when: >-
        seen.stdout != '600,600,'
      changed_when: false
