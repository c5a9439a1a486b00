---
# What `provision bundle` needs of live nodes. There is no dry run, so a dead mirror costs no wait.
- name: Save the surveys
  hosts: all
  strategy: ansible.builtin.linear
  gather_facts: false
  become: true
  tasks:
    - name: Check the settings
      gpu.provision.prepare:
      run_once: true
      delegate_to: localhost

    - name: Survey
      gpu.provision.survey:
        last: true

- name: Report
  ansible.builtin.import_playbook: stages/report.yml
