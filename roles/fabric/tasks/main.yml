---
- name: Write the units and limits
  gpu.provision.files:
    write: "{{ __provision_step.files }}"

- name: Have systemd read them
  ansible.builtin.systemd_service:
    daemon_reload: true
  when: __provision_step.files | length > 0

- name: Enable the units
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    enabled: true
  loop: "{{ __provision_step.enable }}"

# In place of a restart, which would disturb their jobs.
- name: Raise the limit on locked memory of running daemons
  when: __provision_step.memlock_units | length > 0
  block:
    - name: Find the daemons  # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: "{{ ['systemctl', 'show', '--property=MainPID', '--value'] + __provision_step.memlock_units }}"
      register: __provision_pids
      changed_when: false

    - name: Raise their limit
      ansible.builtin.command:
        argv: [prlimit, "--pid={{ item }}", "--memlock={{ __provision_step.memlock }}"]
      loop: "{{ __provision_pids.stdout.split() | reject('eq', '0') }}"
      changed_when: true

- name: Rebuild nvidia-peermem
  ansible.builtin.command:
    argv: "{{ item }}"
  loop: "{{ __provision_step.peermem }}"
  changed_when: true

# nvidia-smi can call a mode that stays pending a failure. The boot unit asks again anyway.
- name: Ask for the MIG modes that take a reboot
  ansible.builtin.command:
    argv: "{{ item }}"
  loop: "{{ __provision_step.mig_modes }}"
  changed_when: true
  failed_when: false
