---
- name: Reboot
  ansible.builtin.reboot:
    msg: Reboot by provision
    reboot_timeout: "{{ __provision_step.timeout }}"

- name: Run the driver's installer
  ansible.builtin.command:
    argv: "{{ item }}"
  loop: "{{ __provision_step.then }}"
  loop_control:
    break_when: __provision_installer is failed
  register: __provision_installer
  changed_when: true
