---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: Both test containers ran and passed
      ansible.builtin.command: >-
        docker events --since 1 --until 0s --filter event=die --filter image={{ provision_test_image }}
      register: seen
      failed_when: >-
        seen.stdout_lines | select('search', 'exitCode=0') | length < 2
      changed_when: false

    - name: No container is left
      ansible.builtin.command: docker ps --all --quiet
      register: seen
      failed_when: >-
        seen.stdout != ''
      changed_when: false
