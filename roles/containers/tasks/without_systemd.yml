---
- name: Add the script to WSL's boot command
  gpu.provision.wsl_boot:
    script: "{{ __provision_step.without_systemd.boot_script }}"

- name: Have Docker's init script read the proxy
  gpu.provision.files:
    lines:
      - path: /etc/default/docker
        text: "{{ __provision_step.without_systemd.defaults }}"
        readable: true
  when: __provision_step.without_systemd.defaults is not none

# Ansible's modules for services would ask systemctl, which is installed.
- name: Have Docker run with its config
  when: __provision_step.without_systemd.action is not none
  block:
    # Its own `restart` fails, without a word, where Docker has never run.
    - name: Stop Docker
      gpu.provision.command:
        cmd: service docker stop
      when: __provision_step.without_systemd.action == 'restart'
      changed_when: true
      failed_when: false

    - name: Start Docker with its init script
      gpu.provision.command:
        argv: [setsid, --wait, service, docker, start]
      changed_when: true

    - name: Wait for Docker
      gpu.provision.command:
        cmd: docker --host unix:///run/docker.sock version
      register: __provision_docker
      until: __provision_docker.rc == 0
      retries: 30
      delay: 1
      changed_when: false

    - name: Delete the copies of the earlier drop-ins
      gpu.provision.run:
        commands:
          - [rm, -rf, --, "{{ __provision_earlier_folder }}"]
  rescue:
    - name: Save the init script's output
      ansible.builtin.set_fact:
        __provision_failure: "{{ '' if ansible_failed_result.attempts is defined else ansible_failed_result.stderr }}"

    - name: Read why Docker failed
      gpu.provision.command:
        cmd: tail -n 1 /var/log/docker.log
      register: __provision_log
      changed_when: false
      failed_when: false

    - name: Roll back the engine's config
      ansible.builtin.include_tasks: restore.yml
      when: __provision_engine_changed

    - name: Start Docker with its earlier config
      gpu.provision.command:
        argv: [setsid, --wait, service, docker, start]
      when: __provision_engine_changed
      changed_when: true
      failed_when: false

    - name: Start Docker with its init script
      ansible.builtin.fail:
        msg: >-
          Docker did not start.
          {{ 'Its earlier config is back in place.' if __provision_engine_changed else '' }}
          /var/log/docker.log on the node has more than its last words:
          {{ __provision_failure or __provision_log.stdout }}
