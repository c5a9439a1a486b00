---
- name: Build the NVIDIA module
  ansible.builtin.command:
    argv: "{{ item }}"
  loop: "{{ __provision_step.builds }}"
  changed_when: true

- name: Write the boot unit
  gpu.provision.files:
    write: "{{ __provision_step.files }}"

- name: Enable the boot unit
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    enabled: true
    daemon_reload: true
  loop: "{{ __provision_step.enable }}"
