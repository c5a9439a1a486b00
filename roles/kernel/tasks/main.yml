---
- name: Blacklist the competing drivers
  gpu.provision.files:
    write: "{{ __provision_step.files }}"

- name: Rebuild the initramfs
  ansible.builtin.command:
    argv: "{{ __provision_step.rebuild + [item] }}"
  loop: "{{ __provision_step.initramfs }}"
  changed_when: true

- name: Choose the kernel to boot
  ansible.builtin.command:
    argv: [grubby, "--set-default={{ __provision_step.default }}"]
  when: __provision_step.default is not none
  changed_when: true
