---
- name: Restore the engine's config
  gpu.provision.copy:
    src: "{{ item.backup_file }}"
    dest: "{{ item.path }}"
    remote_src: true
    mode: preserve
  loop: "{{ __provision_edits | selectattr('backup_file') }}"
  diff: false

- name: Remove the files that were not there before
  gpu.provision.files:
    remove: "{{ __provision_step.new_files + __provision_edits | rejectattr('backup_file') | map(attribute='path') | list }}"

- name: Let systemd try the engine again
  gpu.provision.command:
    argv: [systemctl, reset-failed, "{{ __provision_step.unit | replace('.service', '.*') }}"]
  changed_when: true
  failed_when: false

- name: Start the engine with its earlier config
  gpu.provision.systemd_service:
    name: "{{ __provision_step.unit }}"
    state: restarted
    daemon_reload: true
