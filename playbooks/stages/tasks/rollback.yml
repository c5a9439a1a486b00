---
- name: Take the node back
  block:
    - name: Read the way back
      gpu.provision.task_variables:
      register: __provision_node

    - name: Run the roles that the way back needs
      ansible.builtin.import_tasks: roles.yml
  rescue:
    - name: Explain the failure of the rollback
      gpu.provision.failure:
  always:
    - name: Say how the rollback has ended
      gpu.provision.conclude:
