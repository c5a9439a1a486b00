---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: The running Docker may lock as much as the node allows
      ansible.builtin.shell: prlimit --pid=$(pidof dockerd) --memlock --noheadings --output=SOFT,HARD
      register: seen
      failed_when: seen.stdout.split() | unique | length != 1
      changed_when: false

    - name: Reboot
      ansible.builtin.reboot:

    - name: The boot makes the MIG layout, before Docker starts
      ansible.builtin.shell: docker info >/dev/null && nvidia-smi -L
      register: seen
      failed_when: seen.stdout | regex_findall('MIG (\\S+) +Device') | sort != ['3g.20gb', '4g.20gb']
      changed_when: false
