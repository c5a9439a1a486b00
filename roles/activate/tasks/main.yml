---
- name: Bring the GPUs into service
  gpu.provision.run:
    commands:
      - name: Reset systemd's start limit for the services
        argv: "{{ ['systemctl', 'reset-failed', '--'] + __provision_step.restart + __provision_step.start }}"
        when: "{{ (__provision_step.restart + __provision_step.start) | length > 0 }}"
        ok: null  # it fails for a unit that is not loaded
        changes: false

      - name: Load the driver
        argv: [systemctl, restart, --]
        each: "{{ __provision_step.restart }}"

      - name: Start the services
        argv: [systemctl, start, --]
        each: "{{ __provision_step.start }}"

      # It gives up for good if it fires while the driver is half installed.
      - name: Restart nvidia-cdi-refresh.path, if it has failed
        argv:
          - sh
          - -c
          - >-
            systemctl is-failed --quiet "$0.path" &&
            systemctl reset-failed "$0.path" "$0.service" &&
            systemctl start "$0.path"
          - nvidia-cdi-refresh
        when: "{{ __provision_step.cdi_specs | length > 0 }}"
        ok: null  # any status: the node works without it

      - name: Generate the CDI spec
        argv: "{{ __provision_step.cdi_prefix + ['nvidia-ctk', 'cdi', 'generate'] }}"
        output: --output=
        each: "{{ __provision_step.cdi_specs }}"
        environment: "{{ __provision_step.cdi_environment }}"

- name: Restart the containers that have the old driver's libraries
  gpu.provision.restart_stale:
  when: __provision_step.restarts_stale | default(false)

- name: Remove what the settings no longer ask for
  gpu.provision.run:
    commands:
      - name: Stop the services
        argv: [systemctl, stop, --]
        each: "{{ __provision_leftovers.stop }}"
        ok: [0, 5]  # 5: it has left with its package

      - name: Disable the services
        argv: [systemctl, disable, --]
        each: "{{ __provision_leftovers.stop }}"
        ok: [0, 1]  # 1: likewise

      - name: Delete the files
        remove: "{{ __provision_leftovers.remove }}"
        lines: "{{ __provision_leftovers.lines }}"

      - name: Reload systemd
        argv: [systemctl, daemon-reload]
        when: "{{ __provision_leftovers.remove | select('search', '/systemd/') | list | length > 0 }}"
  when: __provision_leftovers is not none
  vars:
    __provision_leftovers: "{{ __provision_step.leftovers | default(none) }}"
