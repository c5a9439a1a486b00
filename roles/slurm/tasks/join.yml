---
- name: Give slurmd the new files
  gpu.provision.slurm:
    operation: join
