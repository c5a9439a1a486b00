---
- name: Add the repositories and pins
  ansible.builtin.copy:
    content: "{{ item.content }}"
    dest: "{{ item.path }}"
    mode: "{{ item.mode }}"
  loop: "{{ __provision_step.files }}"
  loop_control:
    label: "{{ item.path }}"

# Not the apt module: it would first install python3-apt, and then run a transaction of its own
# making in place of the one that was rehearsed.
- name: Run apt
  when: __provision_step.commands | length > 0
  environment:
    DEBIAN_FRONTEND: noninteractive
    LC_ALL: C
    NEEDRESTART_SUSPEND: "1"  # or Ubuntu restarts services that the plan did not name
  block:
    - name: Refresh the package lists  # noqa: command-instead-of-module
      ansible.builtin.command: apt-get --quiet update
      register: __provision_refresh
      changed_when: false
      # A broken repository that the plan does not need is no reason to stop; a held lock passes.
      until: "'Could not get lock' not in __provision_refresh.stderr"
      retries: 60
      delay: 10
      failed_when: __provision_refresh.rc not in (0, 100)

    - name: Install the packages
      ansible.builtin.command:
        argv: "{{ item }}"
      loop: "{{ __provision_step.commands }}"
      changed_when: true
