---
# What all scenarios under tests/molecule share. One that is named after a role converges that
# role alone. The others name ../site.yml as their converge playbook.
prerun: false
role_name_check: 2
dependency:
  enabled: false
driver:
  name: default
  options:
    managed: false
ansible:
  cfg:
    defaults:
      host_key_checking: true
      interpreter_python: auto_silent
    ssh_connection:
      pipelining: true
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventory/molecule-${MOLECULE_SCENARIO_NAME}
        - --extra-vars=role=${MOLECULE_SCENARIO_NAME}
  playbooks:
    create: ../create.yml
    converge: ../converge.yml
    destroy: ../destroy.yml
scenario:
  test_sequence: [create, prepare, converge, idempotence, verify, destroy]
