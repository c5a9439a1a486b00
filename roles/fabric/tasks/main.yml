---
- name: Set up the units and limits
  gpu.provision.run:
    commands:
      - name: Write the units and limits
        write: "{{ __provision_step.files }}"

      - name: Reload systemd
        argv: [systemctl, daemon-reload]
        when: "{{ __provision_step.files | length > 0 }}"

      - name: Enable the units
        argv: "{{ ['systemctl', 'enable', '--'] + __provision_step.enable }}"
        when: "{{ __provision_step.enable | length > 0 }}"

      # In place of a restart, which would disturb their jobs.
      - name: Raise the limit on locked memory of running daemons
        argv:
          - sh
          - -c
          - pid=$(systemctl show --property=MainPID --value -- "$1") && { [ "$pid" = 0 ] || prlimit --pid="$pid" "$0"; }
          - --memlock={{ __provision_step.memlock }}
        each: "{{ __provision_step.memlock_units }}"

      - name: Rebuild nvidia-peermem
        each: "{{ __provision_step.peermem }}"

      # nvidia-smi can call a mode that stays pending a failure. The boot unit asks again anyway.
      - name: Ask for the MIG modes that take a reboot
        each: "{{ __provision_step.mig_modes }}"
        ok: null
