---
- name: Reboot
  ansible.builtin.reboot:
    msg: Reboot by provision
    reboot_timeout: "{{ __provision_step.timeout }}"
