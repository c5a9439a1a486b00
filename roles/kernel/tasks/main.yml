---
- name: Blacklist the competing drivers
  ansible.builtin.copy:
    content: "{{ item.content }}"
    dest: "{{ item.path }}"
    mode: "{{ item.mode }}"
  loop: "{{ __provision_step.files }}"
  loop_control:
    label: "{{ item.path }}"

- name: Rebuild the initramfs
  ansible.builtin.command:
    argv: [update-initramfs, -u, -k, "{{ item }}"]
  loop: "{{ __provision_step.initramfs }}"
  changed_when: true
