---
- name: Add the repositories and pins
  gpu.provision.files:
    write: "{{ __provision_step.files }}"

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

    - name: Finish the interrupted transaction
      ansible.builtin.command: dpkg --force-confdef --force-confold --configure --pending
      when: __provision_step.finish_dpkg
      register: __provision_dpkg
      changed_when: true
      failed_when: __provision_dpkg.rc not in (0, 1)  # apt supplies what is missing

    - name: Install the packages
      ansible.builtin.command:
        argv: "{{ item }}"
      loop: "{{ __provision_step.commands }}"
      changed_when: true
      register: __provision_apt
  always:
    # With the new pin left in place, an unattended upgrade could do half of the change.
    - name: Put the earlier pins back
      gpu.provision.files:
        write: "{{ __provision_step.earlier_pins }}"
      when: __provision_apt is not defined or __provision_apt is failed
