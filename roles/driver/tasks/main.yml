---
- name: Discard what DKMS has left of other versions
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ __provision_step.discard }}"

- name: Build the NVIDIA module
  ansible.builtin.command:
    argv: "{{ item }}"
  environment: &plain_english
    LC_ALL: C
  loop: "{{ __provision_step.builds }}"
  changed_when: true

# An rpm's scriptlet, and autoinstall in DKMS 2, succeed though the build failed.
- name: Check that the module is installed
  ansible.builtin.command:
    argv: [dkms, status, -k, "{{ item }}"]
  environment: *plain_english
  loop: "{{ __provision_step.kernels }}"
  register: __provision_dkms
  changed_when: false
  failed_when: "__provision_dkms.stdout is not search('(?m)^nvidia[a-z-]*[/, ]+[0-9]{3}[.].*: installed')"

- name: Write the boot unit
  gpu.provision.files:
    write: "{{ __provision_step.files }}"
    remove: "{{ __provision_step.remove }}"

- name: Rebuild the initramfs with the module options
  ansible.builtin.command:
    argv: "{{ item }}"
  environment: *plain_english
  loop: "{{ __provision_step.initramfs }}"
  changed_when: true

- name: Enable the boot unit
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    enabled: true
    daemon_reload: true
  loop: "{{ __provision_step.enable }}"
