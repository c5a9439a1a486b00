---
- name: Restore Docker's config
  ansible.builtin.copy:
    src: "{{ __provision_docker_config.backup_file }}"
    dest: "{{ __provision_docker_config.path }}"
    remote_src: true
    mode: preserve
  diff: false

- name: Let systemd try Docker again  # noqa: command-instead-of-module
  ansible.builtin.command: systemctl reset-failed docker.service docker.socket
  changed_when: true
  failed_when: false

- name: Start Docker with its earlier config
  ansible.builtin.systemd_service:
    name: docker.service
    state: restarted
