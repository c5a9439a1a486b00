---
- name: Blacklist the competing drivers
  gpu.provision.files:
    write: "{{ __provision_step.files }}"

- name: Rebuild the initramfs
  ansible.builtin.command:
    argv: [update-initramfs, -u, -k, "{{ item }}"]
  loop: "{{ __provision_step.initramfs }}"
  changed_when: true
