---
title: Containers
entries:
  runtime-not-registered:
    sees: '`could not select device driver "" with capabilities: [[gpu]]`'
    cause: >-
      The toolkit is missing, the engine's config lacks the `nvidia` runtime, or the engine has not
      been restarted since.
    action: Installs the toolkit, adds the runtime and restarts the engine.
    fix: Run `provision`, with `--yes` if containers are running.
  reload-strips-gpus:
    sees: "`Failed to initialize NVML: Unknown Error` in a container that worked"
    cause: "`systemctl daemon-reload` takes away the devices that have no link in `/dev/char`, and those that the toolkit's hook added."
    action: >-
      Creates the links at once and at every boot, and moves a Docker before 29.2 to the cgroupfs
      driver. If it cannot, it warns about running containers that rely on the hook.
    fix: >-
      Start such containers again with `--device nvidia.com/gpu=all`, or with `--runtime=nvidia`
      from toolkit 1.18 on.
  docker-cgroups-kept:
    cause: >-
      A Docker before 29.2 has systemd's cgroup driver, and a kubelet, `--exec-opt` or
      `cgroup-parent` rules out cgroupfs.
    action: >-
      Leaves the cgroup driver as it is. A run that reloads systemd under running containers needs
      `--yes`.
    fix: Move to Docker 29.2 or later, or start containers with `--device nvidia.com/gpu=all`.
  docker-client-missing:
    sees: "`docker: command not found`"
    cause: The daemon is installed without the `docker` command, which Debian packages apart.
    action: Installs the client's package. If dockerd is from no known package, it blocks the node.
    fix: Run provision, or install the client from where dockerd came.
  docker-config-conflict:
    sees: "`specified both as a flag and in the configuration file`"
    cause: "`daemon.json` is not a JSON object, or it sets, or would have to set, something that dockerd also gets as a flag."
    action: Blocks the node. It never replaces the file.
    fix: Correct the file, or keep each setting in one place. `systemctl cat docker` shows the flags.
  docker-snap:
    sees: "`load library failed: libnvidia-ml.so.1`"
    cause: >-
      Docker is installed as a snap, which cannot see the driver's libraries. It gets in the way
      even beside docker-ce.
    action: Blocks the node.
    fix: Save what you need from it and run `snap remove docker`.
  docker-not-responding:
    cause: dockerd runs, but gives no answer on `/run/docker.sock`.
    action: Blocks the node.
    fix: See `journalctl -u docker`. Docker must listen on its default socket.
  docker-unit-unusable:
    cause: Docker must be started or restarted, but `docker.service` is masked or missing.
    action: Blocks the node.
    fix: "Unmask or install the unit, or set `provision_engine: none`."
  engine-unit-unusable:
    cause: containerd or CRI-O must be started or restarted, but its unit is masked or missing.
    action: Blocks the node.
    fix: "Unmask or install the unit, or set `provision_engine: none`."
  engine-not-responding:
    cause: containerd's CRI plugin failed to load, or CRI-O gives no answer on its socket.
    action: Blocks the node.
    fix: The daemon's journal says why.
  engine-not-running:
    cause: The engine was down when the test container was due.
    action: Fails the node.
    fix: Run `provision`. If the engine stays down, its journal says why.
  engine-config-invalid:
    cause: A config file of containerd or CRI-O cannot be parsed.
    action: Blocks the node. It never replaces the file.
    fix: Correct the file.
  engine-conflict:
    cause: Docker's packages conflict with podman-docker, and on EL 8 with Podman and runc.
    action: Blocks the node. It removes no engine.
    fix: "Set `provision_engine: podman`, or remove those packages."
  engine-missing:
    cause: The engine is CRI-O, which is not installed.
    action: Blocks the node. CRI-O must match the cluster's Kubernetes, so it is never installed.
    fix: Install CRI-O, or set another `provision_engine`.
  engine-unsupported:
    cause: The kubelet uses the containerd that comes with MicroK8s or k0s, or an engine that is not on the `PATH`.
    action: Blocks the node.
    fix: "Set `provision_engine: none` for the driver alone."
  engine-none:
    cause: Enroot, Apptainer or a batch scheduler such as Slurm serves a node that has no engine.
    action: Installs no engine and runs no test container.
    fix: Set `provision_engine` to `none` to accept this, or to an engine.
  no-cgroups-conflict:
    sees: "`bpf_prog_query(BPF_CGROUP_DEVICE) failed`; `Failed to initialize NVML: Unknown Error`"
    cause: The toolkit's hook needs `no-cgroups = true` under a rootless engine, and `false` under root's.
    action: Warns, and leaves `/etc/nvidia-container-runtime/config.toml` alone.
    fix: Use `--device nvidia.com/gpu=all`, which works with both.
  cdi-spec-stale:
    sees: "`crun: cannot stat`"
    cause: >-
      A spec in `/etc/cdi` or `/var/run/cdi` names another driver, other GPUs or MIG devices, or a
      file that is gone.
    action: Regenerates the spec in place.
    fix: Run `provision`.
  cdi-spec-too-new:
    sees: '`unknown field "additionalGids"`; `unresolvable CDI devices`'
    cause: From 1.19 on the toolkit writes format 0.7, which takes Podman 5.1, containerd 1.7.16 or CRI-O 1.30.
    action: >-
      Generates the older format in both folders, now and at every boot. Blocks if your own feature
      flags would undo that.
    fix: Run `provision`. If `nvidia-cdi-refresh.env` sets flags, add `no-additional-gids-for-device-nodes` to them.
  containerd-config-ignored:
    sees: '`no runtime for "nvidia" is configured`'
    cause: >-
      The runtime is in a file that is not imported or that a later one replaces, is under another
      config version's plugin name, or the CRI plugin is disabled.
    action: Adds the runtime where containerd reads it, checks `containerd config dump`, and restarts containerd.
    fix: Run `provision`, with `--yes` if containers are running.
  selinux-denies-gpu:
    sees: "`Failed to initialize NVML: Insufficient Permissions`"
    cause: SELinux's policy keeps containers from devices.
    action: Turns on the boolean `container_use_devices` for good. SELinux stays enforcing.
    fix: Run `provision`. `ausearch -m avc` shows any other denial.
  toolkit-version-skew:
    cause: The toolkit's four packages are at different versions, usually because only one was pinned.
    action: Brings all four to the version of `nvidia-container-toolkit`, and pins them.
    fix: Run `provision`.
  toolkit-unavailable:
    cause: The node's repositories do not offer all four packages at the wanted version.
    action: Blocks the node.
    fix: Set `provision_toolkit_version` to one that is offered, or check `provision_toolkit_repo_url`.
  toolkit-vulnerable:
    cause: Before 1.17.8 the toolkit lets a container escape to the host (CVE-2025-23266).
    action: >-
      Moves the toolkit to the newest release. Where a setting or the mirror rules that out, an
      installed one stays, unpinned and with a warning, and a node that would get it is blocked.
    fix: Set `provision_toolkit_version` to `auto`, and have the mirror or bundle offer 1.19.1 or later.
  toolkit-outdated:
    cause: Before 1.19.1 the toolkit can leave its CDI spec out of date.
    action: Moves the toolkit to the newest release. Where a setting or the mirror rules that out, or the build is a vendor's own, it warns and pins nothing.
    fix: Set `provision_toolkit_version` to `auto`, and have the mirror or bundle offer 1.19.1 or later.
  image-needs-newer-driver:
    sees: "`unsatisfied condition: cuda>=`"
    cause: The test image's CUDA is newer than the driver serves, or has no code for a Volta or older GPU.
    action: Blocks the node for the driver, and warns for the GPU. The default image needs no CUDA.
    fix: Set `provision_test_image` to an image with an older CUDA, or raise `provision_driver_version`.
  image-digest-lost:
    sees: "`Unable to find image '…@sha256:…' locally`"
    cause: "`docker save` and `docker load` drop an image's digest."
    action: Warns. It runs the local copy by its tag if its id is that digest, and otherwise pulls again.
    fix: Check the image's id, then give `provision_test_image` its tag.
  determined-no-gpu:
    sees: The agent offers only CPU slots
    cause: A running Determined agent's container has no GPU request, or lacks the `compute` or `utility` capability.
    action: Recreates the agent if the platform `determined` manages it. Otherwise it warns.
    fix: Start the agent with `--gpus all` and `NVIDIA_DRIVER_CAPABILITIES=compute,utility`.
  test-image-unavailable:
    cause: The engine does not have the test image and cannot pull it.
    action: Fails the node, and names the setting that the engine's message points to.
    fix: Check `provision_test_image`, `provision_registry_login`, `provision_ca_certificate` and `provision_proxy`.
  test-container-failed:
    cause: "`nvidia-smi -L` failed in a container, for no cause that the survey shows."
    action: Fails the node.
    fix: Run the command that the finding gives on the node.
  test-container-gpus-differ:
    cause: A test container saw other GPUs than the host does.
    action: Fails the node.
    fix: Run the command that the finding gives on the node.
  test-container-skipped:
    cause: CRI-O is the engine and crictl is missing, or every GPU is in MIG mode with no instance.
    action: Blocks a CRI-O node, whose containers could not be proved. Otherwise it warns.
    fix: Install cri-tools, or set `provision_mig`.
