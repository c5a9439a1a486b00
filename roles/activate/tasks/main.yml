---
- name: Load the driver
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    state: restarted
  loop: "{{ __provision_step.restart }}"

- name: Start the services
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    state: started
  loop: "{{ __provision_step.start }}"

- name: Generate the CDI spec
  ansible.builtin.command:
    argv: "{{ __provision_step.cdi_prefix + ['nvidia-ctk', 'cdi', 'generate', '--output=' ~ item] }}"
  environment: "{{ __provision_step.cdi_environment }}"
  loop: "{{ __provision_step.cdi_specs }}"
  changed_when: true
