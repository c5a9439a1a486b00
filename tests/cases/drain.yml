---
- name: Slurm is drained though it is no platform of the node's
  node: converged
  collected: {loaded: 595.58.03 open, processes: [slurmd]}
  says: [Drain the node in Slurm, Resume the node in Slurm]
  changes: [drain, driver-reload, resume]

- name: A node that is not disturbed is not drained
  node: converged
  collected: {processes: [slurmd, pbs_mom]}
  changes: []

- name: A node that does not serve is not drained
  node: converged
  collected: {loaded: 595.58.03 open}
  never: [drain]

- name: A scheduler that cannot be drained blocks the node
  node: converged
  collected: {loaded: 595.58.03 open, processes: [sbatchd]}
  findings: [drain-impossible]
  says: [sbatchd, provision_drain_command]
  state: blocked

- name: The operator's commands stand in for every scheduler, and are in no plan
  node: converged
  settings: {provision_drain_command: close --token hunter22, provision_resume_command: open}
  collected: {loaded: 595.58.03 open, processes: [sbatchd, slurmd]}
  says: [Drain the node in the site's scheduler]
  never: [Slurm, hunter22]

- name: They also run for an idle node, whose scheduler the survey cannot see
  node: converged
  settings: {provision_drain_command: close, provision_resume_command: open}
  collected: {loaded: 595.58.03 open}
  says: [Drain the node in the site's scheduler]

- name: A drain that was cut short is all that is left
  node: converged
  mode: apply
  collected:
    journal: {drain: {format: 1, holds: [{scheduler: kubernetes, name: worker-1}]}}
  findings: [node-still-drained]
  changes: [resume]
  roles: [drain, verify]

- name: Verification says so, and puts nothing back
  node: converged
  mode: verify
  collected:
    journal: {drain: {format: 1, holds: [{scheduler: kubernetes, name: worker-1}]}}
  findings: [node-still-drained]
  says: [kubectl uncordon worker-1]
  roles: [verify]

- name: So does a run without consent
  node: converged
  mode: apply
  collected:
    loaded: 595.58.03 open
    processes: [slurmd]
    journal: {drain: {format: 1, holds: [{scheduler: slurm, name: n1}]}}
  findings: [approval-needed, node-still-drained]
  roles: []

- name: A node that is someone else's to put back is not called ours
  node: converged
  collected:
    journal: {drain: {format: 1, holds: [{scheduler: slurm, name: n1, theirs: new fan}]}}
  changes: [resume]

- name: A journal of a later release blocks the node
  node: converged
  collected: {journal: {drain: {format: 2}}}
  findings: [journal-unreadable]
