---
- name: Ubuntu's docker.io has the client, so nothing else is asked for
  node: ubuntu
  says: ['"docker.io"']
  never: [docker-cli]

- name: A docker.io that is built with a separate client gets that too
  node: ubuntu
  apt: &split {distro: {docker-cli: [26.1.5+dfsg1-9]}}
  says: ['"docker-cli"']

- name: A missing client is installed at the daemon's version, with no restart
  node: converged
  collected: &no_client {engines: {docker: {client: false}}}
  apt: *split
  changes: [docker-client]
  repairs: [docker-client-missing]
  says: [docker-cli=26.1.5+dfsg1-9]
  never: [--reinstall]

- name: A client that was deleted from the daemon's own package comes back with it
  node: converged
  collected: *no_client
  changes: [docker-client]
  says: [--reinstall, docker.io=26.1.5+dfsg1-9, '"disruption": "restart"']

- name: Docker is not upgraded for the sake of its client
  node: converged
  collected: *no_client
  apt: {distro: {docker.io: [27.5.1-1]}}
  findings: [docker-client-missing]

- name: A dockerd from no package gets no client
  node: converged
  collected: {<<: *no_client, packages: {docker.io: null}}
  findings: [docker-client-missing]

- name: A client that is there is left alone
  node: converged
  collected: {engines: {docker: {client: true}}}
  state: ok
  quiet: [docker-client-missing]

- name: A new Docker before 29.2 gets the cgroupfs driver, and the plain test
  says: [native.cgroupdriver=cgroupfs, '"gpus": ["--gpus", "all"]']

- name: A new Docker 29.2 needs no other driver
  apt: {distro: {docker.io: [29.2.0-1]}}
  never: [cgroupfs]

- name: An adopted Docker leaves systemd's cgroups
  node: converged
  collected: {engines: &systemd {docker: {cgroup_driver: systemd, configured_cgroup_driver: ""}}}
  changes: [docker-config, docker-restart]
  repairs: [reload-strips-gpus]

- name: That waits for consent while a container runs
  mode: apply
  node: converged
  collected: {engines: *systemd, docker: {info: {ContainersRunning: 1}}}
  state: pending
  findings: [approval-needed]

- name: The plan names the driver that it replaces in the file
  node: converged
  collected: {engines: {docker: {cgroup_driver: systemd, configured_cgroup_driver: systemd}}}
  says: [(in place of systemd)]

- name: A driver that is in the file and not yet loaded needs only the restart
  node: converged
  collected: {engines: {docker: {cgroup_driver: systemd, configured_cgroup_driver: cgroupfs}}}
  changes: [docker-restart]

- name: A daemon that has cgroupfs by chance is not restarted
  node: converged
  collected: {engines: {docker: {cgroup_driver: cgroupfs, configured_cgroup_driver: ""}}}
  changes: [docker-config]
  mode: apply
  roles: [containers, verify]

- name: Docker 29.2 keeps systemd's cgroups
  node: converged
  collected: {engines: *systemd, docker: {info: {ServerVersion: 29.2.0}}}
  state: ok
  quiet: [docker-cgroups-kept, reload-strips-gpus]

- name: But not with CDI turned off, since it then falls back on the hook
  node: converged
  collected: {engines: *systemd, docker: {config: {cdi: false}, info: {ServerVersion: 29.2.0}}}
  changes: [docker-config, docker-restart]

- name: The nvidia runtime as the default keeps the hook out too
  node: converged
  collected: {engines: {docker: {cgroup_driver: systemd, default_runtime: nvidia}}}
  state: ok

- name: A kubelet's Docker keeps its driver
  node: converged
  collected: {engines: *systemd, kubelet_endpoint: "unix:///run/cri-dockerd.sock"}
  changes: []
  notes: [docker-cgroups-kept]

- name: So does that of a kubelet that is down
  node: converged
  collected: {engines: *systemd, programs: {kubelet: true}}
  changes: []
  notes: [docker-cgroups-kept]

- name: A Docker beside the kubelet's containerd does not
  node: converged
  settings: {provision_engine: docker}
  collected: {engines: *systemd, kubelet_endpoint: "unix:///run/containerd/containerd.sock"}
  changes: [docker-config, docker-restart]

- name: dockerd would refuse exec-opts beside its flag
  node: converged
  collected: {engines: {docker: {cgroup_driver: systemd, flags: [--exec-opt]}}}
  changes: []
  findings: [docker-cgroups-kept]

- name: A Slurm node is given no engine
  collected: {processes: [slurmd]}
  says: [A batch scheduler (slurmd)]
  never: [docker-install, toolkit-install]

- name: Nor is one whose scheduler is down
  collected: {programs: {pbs_mom: true}}
  says: [A batch scheduler (pbs_mom)]
  never: [docker-install, toolkit-install]

- name: Unless it is asked for
  collected: {processes: [slurmd]}
  settings: {provision_engine: docker}
  says: [docker-install]
  quiet: [engine-none]

- name: The Docker that a Slurm node has is served
  node: adopted
  collected: {programs: {slurmd: true}}
  says: [toolkit-pin]
  quiet: [engine-none]
