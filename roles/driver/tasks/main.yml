---
# The driver's packages, or its .run file, are installed just before this by roles/packages, in the
# node's one package transaction. This role builds the module and has it set up at every boot.
# playbooks/stages/tasks/driver.yml has the whole order, and provisioner/planning/driver decides.
- name: Set up the driver
  gpu.provision.run:
    commands:
      - name: Remove obsolete DKMS files
        argv: [rm, -rf, --]
        each: "{{ __provision_step.discard }}"

      - name: Build the NVIDIA module
        each: "{{ __provision_step.builds }}"

      # An rpm's scriptlet, and autoinstall in DKMS 2, succeed though the build failed.
      - name: Check that the module is installed
        argv: [dkms, status, -k]
        each: "{{ __provision_step.kernels }}"
        expect: "(?m)^nvidia[a-z-]*[/, ]+[0-9]{3}[.].*: installed"
        changes: false

      - name: Write the boot unit
        write: "{{ __provision_step.files }}"
        remove: "{{ __provision_step.remove }}"

      - name: Rebuild the initramfs with the module options
        each: "{{ __provision_step.initramfs }}"

      - name: Enable the boot unit
        argv: "{{ ['systemctl', 'enable', '--'] + __provision_step.enable }}"
        when: "{{ __provision_step.enable | length > 0 }}"
