---
- name: Check that the next kernel has the modules in use
  gpu.provision.reload:
    operation: check

- name: Check for work that the reboot would end
  gpu.provision.drain:
    operation: guard
    before: reboot
  register: __provision_guard
  until: not __provision_guard.provision_waiting | default('')
  retries: 1000000  # the action keeps the deadline
  delay: 1

- name: Reboot
  gpu.provision.reboot:
    msg: Reboot by provision
    reboot_timeout: "{{ __provision_step.timeout }}"

- name: Run the driver's installer
  gpu.provision.run:
    commands: "{{ __provision_step.then }}"
  when: __provision_step.then | length > 0
