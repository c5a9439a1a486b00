---
- name: Docker without the toolkit
  node: converged
  collected: {own_files: null, packages: {nvidia-container-toolkit: null}}
  repairs: [runtime-not-registered]

- name: Docker that has not been restarted
  node: converged
  collected: {docker: {info: {Runtimes: [runc]}}}
  repairs: [runtime-not-registered]

- name: A node with nothing installed has no fault
  collected: {engines: {device_links: {}}}
  quiet: [runtime-not-registered, reload-strips-gpus, cdi-spec-stale, toolkit-version-skew]
  says: [dev-char-boot]

- name: Devices with no link in /dev/char
  node: converged
  collected: {engines: {device_links: &unlinked {/dev/nvidia0: false, /dev/nvidiactl: true}}}
  changes: [dev-char-boot]
  repairs: [reload-strips-gpus]
  says: [create-dev-char-symlinks --create-all]

- name: Links that the driver made itself need no unit
  node: converged
  collected: {engines: {device_links: &linked {/dev/nvidia0: true}}}
  state: ok
  quiet: [reload-strips-gpus]

- name: Under cgroupfs neither links nor the hook matter
  node: converged
  collected:
    engines:
      device_links: *unlinked
      docker: {cgroup_driver: cgroupfs, containers: &hooked [{name: train, requests: &gpus [{capabilities: [gpu]}]}]}
  state: ok
  quiet: [reload-strips-gpus]

- name: A container that got its GPUs from the hook is named, and our own reload waits
  mode: apply
  node: adopted
  collected:
    programs: &kubelet {kubelet: true}  # so that the cgroup driver stays
    docker: &busy {info: {ContainersRunning: 1}}
    engines: {device_links: *linked, docker: {cgroup_driver: systemd, containers: *hooked}}
  state: pending
  findings: [approval-needed, reload-strips-gpus]
  says: [systemd-reload, from train]

- name: A restart of Docker, which containers outlive under live-restore, does not hide that reload
  node: adopted
  collected:
    docker: *busy
    engines: {device_links: *linked, docker: {cgroup_driver: systemd, containers: *hooked}}
  says: [docker-restart, systemd-reload, gpu-containers]

- name: The runtime's legacy mode is the hook too
  node: converged
  collected:
    programs: *kubelet
    engines:
      toolkit_config: "[nvidia-container-runtime]\nmode = \"legacy\""
      docker: {cgroup_driver: systemd, containers: [&by_runtime {name: train, runtime: nvidia, requests: *gpus}]}
  findings: [reload-strips-gpus]

- name: Containers with CDI devices and links survive a reload
  node: adopted
  collected:
    programs: *kubelet
    docker: *busy
    engines:
      device_links: *linked
      docker: {cgroup_driver: systemd, containers: [*by_runtime, &by_cdi {name: serve, requests: [{driver: cdi}]}]}
  quiet: [reload-strips-gpus]
  never: [systemd-reload]

- name: Making the links is itself a reload that running containers do not survive
  node: converged
  collected: {docker: *busy, engines: {device_links: *unlinked, docker: {containers: [*by_cdi]}}}
  changes: [drain, dev-char-boot, systemd-reload]

- name: Docker is down because hosts is also a flag
  node: converged
  collected:
    docker: {running: false, info: null}
    engines: {docker: {flags: [-H, --containerd], keys: [hosts, runtimes]}}
  state: blocked
  findings: [docker-config-conflict]
  says: [Docker cannot start, (-H)]

- name: A running Docker would not survive its next restart
  node: converged
  collected: {engines: {docker: {flags: [--data-root, --log-opt], keys: [data-root, log-opts]}}}
  findings: [docker-config-conflict]
  says: [would not start again, (--data-root), (--log-opt)]

- name: Flags and keys that differ do not clash
  node: converged
  collected: {engines: {docker: {flags: [-H, --log-driver], keys: [log-opts, runtimes]}}}
  state: ok
  quiet: [docker-config-conflict]

- name: The snap on its own
  node: engineless
  collected: {paths: {/snap/bin/docker: 1}}
  findings: [docker-snap]

- name: The snap beside docker-ce, on a system with no /snap
  node: converged
  collected: {packages: {docker.io: null, docker-ce: "5:26.1.5-1"}, paths: {/var/lib/snapd/snap/bin/docker: 1}}
  findings: [docker-snap]

- name: The snap does not matter where Podman is the engine
  node: podman
  settings: {provision_engine: podman}
  collected: {paths: {/snap/bin/docker: 1}}
  quiet: [docker-snap]

- name: no-cgroups under root's Docker
  node: converged
  collected: {engines: {toolkit_config: &no_cgroups "[nvidia-container-cli]\nno-cgroups = true"}}
  state: ok
  findings: [no-cgroups-conflict]

- name: A rootless Docker without no-cgroups
  node: converged
  collected: {engines: {rootless: true}}
  findings: [no-cgroups-conflict]

- name: no-cgroups does not touch Podman's CDI
  node: podman
  collected: {engines: {toolkit_config: *no_cgroups}}
  quiet: [no-cgroups-conflict]

- name: A spec in /etc/cdi names the old driver
  node: podman
  collected: {files: {/etc/cdi/nvidia.yaml: &old "kind: nvidia.com/gpu\nhostPath: /usr/lib/libcuda.so.550.54.15"}}
  repairs: [cdi-spec-stale]
  says: [names driver 550.54.15]

- name: A spec in /var/run/cdi names the old driver
  node: converged
  collected: {files: {/var/run/cdi/nvidia.yaml: *old}}
  repairs: [cdi-spec-stale]

- name: A spec names a library that another package took away
  node: converged
  collected: {engines: {cdi_missing: {/var/run/cdi/nvidia.yaml: [/usr/lib/libnvidia-egl-wayland.so.1.1.13]}}}
  changes: [cdi-spec]
  repairs: [cdi-spec-stale]

- name: A spec names MIG devices that are gone
  node: converged
  collected:
    files: {/var/run/cdi/nvidia.yaml: "kind: nvidia.com/gpu\n- name: \"0:1\"\nhostPath: libcuda.so.595.71.05"}
  repairs: [cdi-spec-stale]

- name: A spec that an upgrade will outdate is no fault yet
  node: converged
  settings: {provision_upgrade: true}
  says: [cdi-spec]
  quiet: [cdi-spec-stale]

- name: Podman 4.9 gets the older format in both folders
  node: podman
  collected:
    engines: &podman4 {podman: {version: podman version 4.9.3}}
    files: &new
      /etc/cdi/nvidia.yaml: &spec "cdiVersion: 0.7.0\nkind: nvidia.com/gpu\nhostPath: libcuda.so.595.71.05"
      /var/run/cdi/nvidia.yaml: *spec
  changes: [cdi-boot, cdi-spec]
  repairs: [cdi-spec-too-new]
  says:
    - /etc/cdi/nvidia.yaml
    - /var/run/cdi/nvidia.yaml
    - '"NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS": "no-additional-gids-for-device-nodes"'

- name: So does containerd 1.7.12
  node: containerd
  collected: {files: *new, engines: {containerd: {version: containerd containerd.io 1.7.12 71909c1}}}
  repairs: [cdi-spec-too-new]

- name: And CRI-O 1.29
  node: crio
  collected: {files: *new, engines: {crio: {version: crio version 1.29.1}}}
  repairs: [cdi-spec-too-new]

- name: The site's own feature flags would bring the format back
  node: podman
  collected: {files: *new, engines: {<<: *podman4, cdi_flags: disable-nvsandboxutils}}
  state: blocked
  findings: [cdi-spec-too-new]

- name: Podman 5.4 reads the new format
  node: podman
  collected: {files: *new}
  state: ok
  quiet: [cdi-spec-too-new]

- name: The toolkit's library has moved on without it
  node: converged
  collected: {packages: {libnvidia-container1: 1.20.0-1, libnvidia-container-tools: 1.20.0-1}}
  repairs: [toolkit-version-skew]

- name: The toolkit's base package has
  node: converged
  collected: {packages: {nvidia-container-toolkit-base: 1.20.0-1}}
  repairs: [toolkit-version-skew]

- name: Four packages that all move are no skew
  node: converged
  settings: {provision_toolkit_version: 1.20.0}
  quiet: [toolkit-version-skew]

- name: SELinux keeps Podman's containers from the GPUs
  node: podman
  collected: {engines: {selinux: &denies "Enforcing\ncontainer_use_devices --> off"}}
  changes: [selinux-devices]
  repairs: [selinux-denies-gpu]
  never: [setenforce]

- name: And Docker's, where Docker labels them
  node: converged
  collected: {engines: {selinux: *denies, docker: {selinux: true}}}
  repairs: [selinux-denies-gpu]

- name: A Docker that does not label them needs no boolean
  node: converged
  collected: {engines: {selinux: *denies}}
  state: ok
  quiet: [selinux-denies-gpu]

- name: The narrower boolean for GPUs is enough
  node: podman
  collected: {engines: {selinux: "Enforcing\ncontainer_use_devices --> off\ncontainer_use_xserver_devices --> on"}}
  state: ok
  quiet: [selinux-denies-gpu]

- name: An image that requires a newer CUDA
  node: converged
  collected: {engines: {docker: {image: {requirement: "cuda>=13.4 brand=tesla,driver>=580,driver<581"}}}}
  state: blocked
  findings: [image-needs-newer-driver]
  says: [needs CUDA 13.4]

- name: One that also admits this branch
  node: converged
  collected: {engines: {docker: {image: {requirement: "cuda>=13.4 brand=tesla,driver>=595,driver<596"}}}}
  quiet: [image-needs-newer-driver]

- name: An image that is not pulled yet is judged by its name
  settings: {provision_driver_source: distro, provision_test_image: &cuda13 "nvcr.io/nvidia/cuda:13.0.1-base-ubuntu24.04"}
  findings: [driver-end-of-life, image-needs-newer-driver]

- name: The same image suits a newer driver
  node: podman
  settings: {provision_test_image: *cuda13}
  quiet: [image-needs-newer-driver]

- name: But not a Volta
  node: ubuntu
  settings: {provision_test_image: *cuda13}
  collected: {gpus: [1db4]}
  findings: [image-needs-newer-driver]
  state: pending

- name: A loaded image has lost its digest
  node: converged
  settings: &pinned {provision_test_image: "registry.example/base@sha256:0a1b"}
  collected: {engines: {docker: {image: {exact: false, id: "sha256:ffee", tags: ["registry.example/base:1"]}}}}
  findings: [image-digest-lost]
  says: ['"image": "registry.example/base@sha256:0a1b"', "sha256:ffee"]

- name: If its id is that digest, it runs by its tag
  node: converged
  settings: *pinned
  collected: {engines: {docker: {image: {exact: false, id: "sha256:0a1b", tags: ["registry.example/base:1"]}}}}
  findings: [image-digest-lost]
  says: ['"image": "registry.example/base:1"']

- name: Another version that was pulled has lost nothing
  node: converged
  settings: *pinned
  collected: {engines: {docker: {image: {exact: false, tags: ["base:2"], digests: ["base@sha256:77"]}}}}
  quiet: [image-digest-lost]

- name: A Determined agent with no GPU request
  node: converged
  collected: {engines: {docker: {containers: [&agent {name: agent, image: "determinedai/determined-agent:0.38.1"}]}}}
  findings: [determined-no-gpu]
  says: [no GPU request]

- name: One whose variable lacks compute
  node: converged
  collected:
    engines: {docker: {containers: [{<<: *agent, requests: *gpus, variables: {NVIDIA_DRIVER_CAPABILITIES: utility}}]}}
  findings: [determined-no-gpu]
  says: [no compute capability]

- name: One whose request lacks it
  node: converged
  collected: {engines: {docker: {containers: [{<<: *agent, requests: [{capabilities: [utility, gpu]}]}]}}}
  findings: [determined-no-gpu]

- name: One with both, and one that is meant for CPUs
  node: converged
  collected:
    engines:
      docker:
        containers:
          - {<<: *agent, requests: *gpus, variables: {NVIDIA_DRIVER_CAPABILITIES: "compute,utility"}}
          - {<<: *agent, variables: {DET_SLOT_TYPE: cpu}}
  quiet: [determined-no-gpu]
