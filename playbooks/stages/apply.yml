---
- name: Apply and verify
  # First all the nodes that need not wait, then the others, batch by batch.
  hosts: "{{ query('gpu.provision.batches', 'hosts') or provision_hosts | default('all') }}"
  serial: "{{ query('gpu.provision.batches', 'serial') }}"
  strategy: ansible.builtin.free
  gather_facts: false
  become: "{{ __provision_node.become | default(true) }}"
  environment:
    LC_ALL: C  # failures are explained from what programs say
  vars:
    ansible_pipelining: true  # no sftp for a banner to break, and no files for a noexec mount
    ansible_python_interpreter: "{{ __provision_node.python | default('auto_silent') }}"
    ansible_shell_type: "{{ __provision_node.shell | default('sh') }}"
    __provision_chroot: "{{ __provision_node.chroot | default('') }}"
    __provision_stopping: "{{ __provision_stop is defined and __provision_stop is exists }}"
  tasks:
    - name: Stop at the plan
      ansible.builtin.meta: end_play
      when: __provision_run.mode == 'plan'

    - name: Admit the node
      gpu.provision.admit:
      register: __provision_node

    - name: Change the node
      block:
        - name: Check that the roles will run inside the software image
          ansible.builtin.fail:
            msg: >-
              ansible_shell_type is forced, by -e or set_fact, so the roles would change the head
              node in place of its image. Set it in the inventory, if at all.
          when: __provision_chroot != '' and __provision_node.steps | length > 0 and ansible_shell_type != __provision_node.shell

        # A download returns every few seconds, so that it shows progress and heeds Ctrl-C.
        - name: Fetch the packages
          gpu.provision.fetch:
          register: __provision_node  # so no `when`: a skipped task would erase the task variables
          until: not __provision_node.provision_waiting | default('')
          retries: 1000000  # the node gives up on a stall
          delay: 0

        - name: Snapshot the packages that the change replaces
          gpu.provision.restore_point:
            operation: snapshot
          register: __provision_snapshot
          until: not __provision_snapshot.provision_waiting | default('')
          retries: 1000000
          delay: 0
          when: __provision_node.snapshots and not __provision_stopping

        - name: Build the new module before the drain
          gpu.provision.ahead:
          register: __provision_ahead
          until: not __provision_ahead.provision_waiting | default('')
          retries: 1000000  # the action keeps the deadline
          delay: 0
          when: __provision_node.replaces_driver

        # It returns whenever the work that it waits for has changed, so that progress can name that.
        - name: Drain the node
          gpu.provision.drain:
            operation: drain
          register: __provision_drain
          until: not __provision_drain.provision_waiting | default('')
          retries: 1000000  # the action keeps the deadline
          delay: 1
          when: "'drain' in __provision_node.steps and not __provision_stopping"

        - name: Lock the software image
          gpu.provision.bright_lock:
          register: __provision_wait
          until: not __provision_wait.provision_waiting | default('')
          retries: 1000000  # the action keeps the deadline
          delay: 1
          when: __provision_chroot != '' and __provision_node.changes and not __provision_stopping

        - name: Open a restore point
          gpu.provision.restore_point:
            operation: open
          when: __provision_node.opens_restore_point and not __provision_stopping

        - name: Run the roles that the plan needs
          ansible.builtin.import_tasks: tasks/roles.yml
      rescue:
        - name: Diagnose the failure
          gpu.provision.failure:
      always:
        - name: Close the restore point, or begin a rollback
          gpu.provision.conclude:
          register: __provision_point
          when: __provision_node.closes_restore_point | default(false)

        - name: Roll back
          ansible.builtin.include_tasks: tasks/rollback.yml
          when: __provision_point.rolls_back | default(false)

        - name: Restore the GPU settings, if the change has ended early
          gpu.provision.gpu_settings:
            operation: recover
          when: __provision_node.gpu_settings | default(false)

        - name: Run the site's post-tasks, if the change has ended early and done no harm
          ansible.builtin.include_tasks: tasks/hook.yml
          when: __provision_node.hooks | default(false)
          vars:
            __provision_hook: post-tasks

        - name: Resume the node, if it is fit for work
          gpu.provision.drain:
            operation: resume
          when: __provision_drain.begun | default(false)

        - name: Remove the bundle's files and the package lists
          gpu.provision.tidy:
          when: __provision_node.bundled | default(false) or __provision_node.keeps_lists | default(false)

        - name: Release the node
          gpu.provision.release:
