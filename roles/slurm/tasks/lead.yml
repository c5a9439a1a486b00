---
- name: Have slurmd read a copy of the new files
  gpu.provision.slurm:
    operation: trial
  when: __provision_step.trial is not none

- name: Give slurmctld the new files
  gpu.provision.slurm:
    operation: control
  when: __provision_step.control is not none
