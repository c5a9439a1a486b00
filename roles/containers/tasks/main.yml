---
- name: Merge the NVIDIA runtime into Docker's config
  gpu.provision.docker_config:
    path: "{{ __provision_step.config_path }}"
    merge: "{{ __provision_step.merge }}"
  register: __provision_docker_config
  when: __provision_step.merge | length > 0

- name: Enable the container units
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    enabled: true
  loop: "{{ __provision_step.enable }}"

- name: Have Docker run with its config
  when: __provision_step.service is not none
  block:
    - name: Start Docker with its config
      ansible.builtin.systemd_service:
        name: docker.service
        state: "{{ __provision_step.service }}"
  rescue:
    - name: Go back to the config that worked
      ansible.builtin.include_tasks: restore.yml
      when: __provision_docker_config.backup_file | default('') | length > 0

    - name: Start Docker with its config
      ansible.builtin.fail:
        msg: >-
          Docker did not start; `journalctl -u docker` on the node says why.
          {{ 'Its earlier config is back in place.' if __provision_docker_config.backup_file | default('') else '' }}
