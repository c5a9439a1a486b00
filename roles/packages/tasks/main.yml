---
- name: Send what the node lacks from the bundle
  gpu.provision.deliver:
  when: __provision_step.artifacts | length > 0 and not __provision_step.fetched

- name: Run the preflight checks
  gpu.provision.preflight:
  when: __provision_step.preflight is not none

# Not the apt or dnf module: each would run a transaction of its own making in place of the one that
# the dry run tried, and needs Python bindings that the node may lack.
- name: Install the packages
  gpu.provision.run:
    commands:
      - name: Add the repositories and pins
        write: "{{ __provision_step.files }}"
        remove: "{{ __provision_step.remove }}"

      - name: Trust the site's certificate authority
        argv: "{{ __provision_step.trust }}"

      - name: Refresh the package lists
        argv: "{{ __provision_step.refresh }}"
        changes: false
        ok: [0, 100]  # a broken repository that the plan does not need is no reason to stop
        busy: Could not get lock
        retry_for: "{{ __provision_step.lock_timeout }}"

      - name: Note the transaction in the journal
        transaction: "{{ __provision_step.commands | length > 0 or __provision_step.finish_rpm }}"

      - name: Finish the interrupted transaction
        argv: [dpkg, --force-confdef, --force-confold, --configure, --pending]
        when: "{{ __provision_step.finish_dpkg }}"
        ok: [0, 1]  # apt supplies what is missing

      - name: Reinstall the half-unpacked packages
        argv: "{{ __provision_step.unpack_again }}"

      - each: "{{ __provision_step.commands }}"
        busy: already locked by  # dnf. apt waits by itself
        retry_for: "{{ __provision_step.lock_timeout }}"

      - name: Install the package lists that the dry run fetched
        settle: "{{ __provision_step.lists }}"
    # With the new pin left in place, an unattended upgrade could do half of the change.
    undo:
      - write: "{{ __provision_step.earlier_pins }}"
  environment:
    DEBIAN_FRONTEND: noninteractive
    NEEDRESTART_SUSPEND: "1"  # or Ubuntu restarts services that the plan did not name
