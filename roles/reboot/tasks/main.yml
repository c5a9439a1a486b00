---
- name: Check that the next kernel has the modules in use
  gpu.provision.reload:
    turn: check

- name: Reboot
  gpu.provision.reboot:
    msg: Reboot by provision
    reboot_timeout: "{{ __provision_step.timeout }}"

- name: Run the driver's installer
  gpu.provision.run:
    commands: "{{ __provision_step.then }}"
  when: __provision_step.then | length > 0
