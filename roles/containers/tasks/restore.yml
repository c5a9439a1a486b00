---
- name: Restore the engine's config
  gpu.provision.copy:
    src: "{{ item.backup_file }}"
    dest: "{{ item.path }}"
    remote_src: true
    mode: preserve
  loop: "{{ __provision_engine_edits | selectattr('backup_file') }}"
  diff: false

- name: Remove the files that were not there before
  gpu.provision.files:
    remove: "{{ __provision_step.new_files + __provision_engine_edits | rejectattr('backup_file') | map(attribute='path') | list }}"

- name: Restore the drop-ins
  gpu.provision.run:
    commands:
      - argv:
          - sh
          - -c
          - cp -p -- "$0/${1##*/}" "$1~" && mv -- "$1~" "$1" && rm -- "$0/${1##*/}"
          - "{{ __provision_earlier_folder }}"
        each: "{{ __provision_step.earlier_files }}"
