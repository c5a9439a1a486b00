---
- name: Roll back to the restore point
  block:
    - name: Read the rollback's plan
      gpu.provision.task_variables:
      register: __provision_node

    - name: Run the roles that the rollback needs
      ansible.builtin.import_tasks: roles.yml
  rescue:
    - name: Diagnose the failure of the rollback
      gpu.provision.failure:
  always:
    - name: Record the rollback's outcome
      gpu.provision.conclude:
