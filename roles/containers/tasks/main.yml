---
- name: Merge the NVIDIA runtime into Docker's config
  gpu.provision.docker_config:
    path: "{{ __provision_step.config_path }}"
    merge: "{{ __provision_step.merge }}"
  register: __provision_docker_config
  when: __provision_step.merge | length > 0

- name: Add the NVIDIA runtime to containerd's config
  gpu.provision.containerd_config:
    path: "{{ __provision_step.config_path }}"
    runtime: "{{ __provision_step.containerd_runtime }}"
  register: __provision_containerd_config
  when: __provision_step.containerd_runtime is not none

- name: Set up the container units
  gpu.provision.run:
    commands:
      # On the node and in memory, since they can hold a login.
      - name: Back up the drop-ins
        argv:
          - sh
          - -c
          - mkdir -p -m 700 "$0" && cp -p -- "$1" "$0"
          - "{{ __provision_earlier_folder }}"
        each: "{{ __provision_step.earlier_files }}"

      - name: Write the units and drop-ins
        write: "{{ __provision_step.files }}"
        remove: "{{ __provision_step.obsolete }}"

      - name: Reload systemd
        argv: [systemctl, daemon-reload]
        when: "{{ __provision_step.reload }}"

      - name: Let containers use devices under SELinux
        argv: [setsebool, -P]
        each: "{{ __provision_step.booleans | product(['on']) | list }}"

      - name: Enable the container units
        argv: "{{ ['systemctl', 'enable', '--'] + __provision_step.enable }}"
        when: "{{ __provision_step.enable | length > 0 }}"

- name: Have the engine run with its config
  when: __provision_step.service is not none
  block:
    - name: Start the engine with its config
      gpu.provision.run:
        commands:
          # systemd allows only a few starts a minute, and the operator may have used them up.
          - argv: [systemctl, reset-failed, --, "{{ __provision_step.unit | replace('.service', '.*') }}"]
            ok: null
            changes: false
          - [systemctl, "{{ __provision_step.service | regex_replace('ed$', '') }}", --, "{{ __provision_step.unit }}"]
          - [rm, -rf, --, "{{ __provision_earlier_folder }}"]
  rescue:
    # systemctl only says where to look.
    - name: Read why the engine failed
      gpu.provision.command:
        argv: [journalctl, --boot, --output=cat, --lines=1, "_SYSTEMD_UNIT={{ __provision_step.unit }}"]
      register: __provision_journal
      changed_when: false
      failed_when: false

    - name: Roll back the engine's config
      ansible.builtin.include_tasks: restore.yml
      when: __provision_engine_changed

    - name: Reset systemd's start limit for the engine
      gpu.provision.command:
        argv: [systemctl, reset-failed, "{{ __provision_step.unit | replace('.service', '.*') }}"]
      when: __provision_engine_changed
      changed_when: true
      failed_when: false

    - name: Start the engine with its earlier config
      gpu.provision.systemd_service:
        name: "{{ __provision_step.unit }}"
        state: restarted
        daemon_reload: true
      when: __provision_engine_changed

    - name: Start the engine with its config
      ansible.builtin.fail:
        msg: >-
          The engine did not start.
          {{ 'Its earlier config is back in place.' if __provision_engine_changed else '' }}
          `journalctl -u {{ __provision_step.unit }}` on the node has more than its last words:
          {{ __provision_journal.stdout }}

- name: Set up Docker without systemd
  ansible.builtin.include_tasks: without_systemd.yml
  when: __provision_step.without_systemd | default(none) is not none
