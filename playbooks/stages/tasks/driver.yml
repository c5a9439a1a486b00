---
# From the first package to the loaded module, with nothing between: no failure elsewhere, and no
# Ctrl-C, may leave new libraries over the old module.
- name: Change the driver
  block:
    # First, so that a module that will not unload is found while nothing has changed.
    - name: Unload the driver
      gpu.provision.reload:
        operation: unload
      when: __provision_node.steps.reload.unload | default(false)
      register: __provision_module

    - name: Install packages
      ansible.builtin.include_role:
        name: gpu.provision.packages
        rolespec_validate: false
      when: "'packages' in __provision_node.steps and __provision_carry_on"
      vars:
        __provision_step: "{{ __provision_node.steps.packages }}"

    - name: Restore the config files
      gpu.provision.restore_point:
        operation: restore
      when: __provision_node.restores and __provision_carry_on

    - name: Prepare the kernel
      ansible.builtin.include_role:
        name: gpu.provision.kernel
        rolespec_validate: false
      when: "'kernel' in __provision_node.steps and __provision_carry_on"
      vars:
        __provision_step: "{{ __provision_node.steps.kernel }}"

    - name: Set up the driver
      ansible.builtin.include_role:
        name: gpu.provision.driver
        rolespec_validate: false
      when: "'driver' in __provision_node.steps and __provision_carry_on"
      vars:
        __provision_step: "{{ __provision_node.steps.driver }}"

    - name: Set up the fabric
      ansible.builtin.include_role:
        name: gpu.provision.fabric
        rolespec_validate: false
      when: "'fabric' in __provision_node.steps and __provision_carry_on"
      vars:
        __provision_step: "{{ __provision_node.steps.fabric }}"

    # Last, so that the blacklist keeps it out, and a reboot can finish what this cannot.
    - name: Load the new driver in place of nouveau
      gpu.provision.reload:
        operation: take_over
      when: __provision_node.steps.reload.rivals | default([]) | length > 0 and __provision_carry_on
      register: __provision_takeover

    - name: Reboot
      ansible.builtin.include_role:
        name: gpu.provision.reboot
        rolespec_validate: false
      when:
        - "'reboot' in __provision_node.steps or __provision_module.reboots | default(false) or __provision_takeover.reboots | default(false)"
        - __provision_carry_on
      vars:
        __provision_step: "{{ __provision_node.steps.reboot | default(__provision_node.steps.reload.otherwise) }}"

    - name: Load the new driver
      gpu.provision.reload:
        operation: load
      when: "'reload' in __provision_node.steps and not (__provision_node.steps.reload.rivals or __provision_module.reboots | default(false))"
      register: __provision_module
  always:
    - name: Load the installed driver after a failure
      gpu.provision.reload:
        operation: restore
      when: __provision_module.unloaded | default(false)
