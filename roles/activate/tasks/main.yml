---
- name: Bring the driver into service
  block:
    - name: Load the driver
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        state: restarted
      loop: "{{ __provision_step.restart }}"

    - name: Start the services
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        state: started
      loop: "{{ __provision_step.start }}"
  rescue:
    # systemctl only says where to look.
    - name: Read why the unit failed
      ansible.builtin.command:
        argv: [journalctl, --boot, --output=cat, --lines=2, "_SYSTEMD_UNIT={{ __provision_unit }}"]
      register: __provision_journal
      changed_when: false
      failed_when: false
      vars: &failed_unit
        __provision_unit: "{{ (ansible_failed_result.results | select('failed') | first).item }}"

    - name: Start the driver's services
      ansible.builtin.fail:
        msg: >-
          {{ __provision_unit }} did not start. {{ __provision_journal.stdout }}
          (`journalctl -k` on the node has the kernel's side.)
      vars: *failed_unit

- name: Generate the CDI spec
  ansible.builtin.command:
    argv: [nvidia-ctk, cdi, generate, "--output={{ item }}"]
  environment: "{{ __provision_step.cdi_environment }}"
  loop: "{{ __provision_step.cdi_specs }}"
  changed_when: true
