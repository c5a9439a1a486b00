---
- name: Podman with CDI needs nothing more, and is tested through CDI
  node: podman
  state: ok
  says: [nvidia.com/gpu=all, '"name": "podman"', "docker.io/library/ubuntu:24.04"]
  quiet: [runtime-not-registered, cdi-spec-too-new, cdi-spec-stale, proxy-missing]

- name: A missing Podman is installed
  node: engineless
  settings: {provision_engine: podman}
  apt: {distro: {podman: [5.4.2+ds1-2]}}
  changes: [podman-install]
  repairs: []

- name: A Podman that is too old for CDI gets the runtime
  node: podman
  collected: {engines: {podman: {version: podman version 3.4.4}}}
  changes: [podman-config]
  repairs: [runtime-not-registered]
  says: [NVIDIA_VISIBLE_DEVICES=all]

- name: Podman without the toolkit
  node: podman
  collected: {own_files: null, packages: {nvidia-container-toolkit: null}}
  repairs: [runtime-not-registered]

- name: The command of podman-docker is not taken for Docker
  node: podman
  collected: {packages: {podman-docker: 5.4.2+ds1-2}}
  state: ok
  never: [docker-install]

- name: A containerd that has loaded the runtime is left alone
  node: containerd
  state: ok
  says: [--runc-binary]
  quiet: [containerd-config-ignored, runtime-not-registered]

- name: A missing containerd is installed and configured
  node: engineless
  settings: {provision_engine: containerd}
  apt: {distro: {containerd: [1.7.24~ds1-6]}}
  changes: [containerd-install, containerd-config]
  repairs: []

- name: A containerd with no runtime in its config
  node: containerd
  collected:
    engines:
      containerd: {nvidia_files: [], cri: &runc {runtimes: {nvidia: null}}, dump: &plain {stdout: version = 2}}
  changes: [containerd-config, containerd-restart]
  repairs: [runtime-not-registered]

- name: A containerd that has not been restarted since
  node: containerd
  collected: {engines: {containerd: {cri: *runc}}}
  changes: [containerd-restart]
  repairs: [runtime-not-registered]

- name: A drop-in in config.d is not imported
  node: containerd
  collected:
    engines: {containerd: {nvidia_files: [/etc/containerd/config.d/99-nvidia.toml], cri: *runc, dump: *plain}}
  changes: [containerd-config, containerd-restart]
  repairs: [containerd-config-ignored]
  says: [config.d/99-nvidia.toml]

- name: Version 3 ignores the plugin name of version 2
  node: containerd
  collected:
    engines:
      containerd:
        version: &two containerd github.com/containerd/containerd/v2 v2.1.4 75cb2b7
        cri: *runc
        dump:
          stdout: |
            version = 3
            [plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.nvidia.options]
            BinaryName = '/usr/bin/nvidia-container-runtime'
  repairs: [containerd-config-ignored]

- name: Version 3 with its own plugin name is well, and ctr can test CDI too
  node: containerd
  collected:
    engines:
      containerd:
        version: *two
        dump:
          stdout: |
            version = 3
            [plugins.'io.containerd.cri.v1.runtime']
            enable_cdi = true
            [plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.nvidia.options]
            BinaryName = '/usr/local/nvidia/toolkit/nvidia-container-runtime'
  state: ok
  quiet: [containerd-config-ignored]
  says: [nvidia.com/gpu=all, /usr/local/nvidia/toolkit/nvidia-container-runtime]

- name: A disabled CRI plugin makes the runtime count for nothing
  node: containerd
  collected:
    engines:
      containerd:
        cri: &none {runtimes: {nvidia: null, runc: null}}
        dump: {stdout: "disabled_plugins = [\"cri\"]\nversion = 2"}
  repairs: [containerd-config-ignored]
  says: [Add the CRI plugin]

- name: containerd 1.6 is not asked for CDI
  node: containerd
  collected:
    engines:
      containerd:
        version: containerd containerd.io 1.6.33 d2d5821
        cri: {cdi: false}
  state: ok

- name: A config that containerd cannot read is refused
  node: containerd
  collected: {engines: {containerd: {dump: {status: 1, stderr: "failed to load TOML: (3, 1)"}}}}
  findings: [engine-config-invalid]

- name: A masked containerd cannot be restarted
  node: containerd
  collected: {units: {containerd.service: active masked}, engines: {containerd: {cri: *none}}}
  findings: [engine-unit-unusable]

- name: k3s finds the runtime by itself when it restarts, even beside Docker
  node: converged
  collected:
    units: {k3s-agent.service: active enabled}
    engines: {containerd: {version: containerd v2.0.4-k3s2, process: {}, cri: {runtimes: {runc: ""}}}}
  changes: [containerd-restart]
  repairs: [runtime-not-registered]
  says: [Restart k3s-agent.service, '["k3s", "crictl"]', /run/k3s/containerd/containerd.sock]

- name: RKE2 gets the proxy for its containerd alone
  node: engineless
  settings: {provision_proxy: "http://proxy.example:3128"}
  collected:
    units: {rke2-server.service: inactive disabled, rke2-agent.service: active enabled}
    engines: {containerd: {version: containerd v2.0.4-k3s2, process: {}, cri: {runtimes: {nvidia: /usr/bin/x}}}}
  says: [rke2-agent.service.d/provision-proxy.env, CONTAINERD_HTTPS_PROXY=, /var/lib/rancher/rke2/bin/ctr]

- name: A k3s that runs on Docker leaves Docker the engine
  node: converged
  collected: {units: {k3s.service: active enabled}}
  state: ok

- name: The containerd of MicroK8s is refused
  collected: {kubelet_endpoint: /var/snap/microk8s/common/run/containerd.sock}
  findings: [engine-unsupported]

- name: So is the MicroK8s that has no kubelet of that name
  collected: {processes: [kubelite]}
  findings: [engine-unsupported]

- name: A kubelet that names no endpoint is served by the CRI-O that runs
  node: crio
  collected: {kubelet_endpoint: ""}
  state: ok

- name: Or by Docker, where no containerd answers over CRI
  node: converged
  collected: {kubelet_endpoint: ""}
  state: ok

- name: Pods on a runtime that is in no package are not put through a reload unasked
  node: containerd
  collected: {own_files: null, processes: [containerd-shim], packages: {nvidia-container-toolkit: null}}
  says: [systemd-reload]

- name: The spec is generated outside a login that hides the GPUs
  node: converged
  collected:
    files: {/var/run/cdi/nvidia.yaml: null}
    health: {confinement: {cgroup: /system.slice/ssh.service, outside: {}}}
  says: ['"cdi_prefix": ["systemd-run"']

- name: Runtimes may be both flags and keys
  node: converged
  collected: {engines: {docker: {flags: [--add-runtime], keys: [runtimes]}}}
  quiet: [docker-config-conflict]

- name: A CRI-O with the runtime is tested through crictl
  node: crio
  state: ok
  says: ['"crictl": ["crictl"]']
  quiet: [runtime-not-registered]

- name: CRI-O gets a drop-in with its default runtime's conmon
  node: crio
  collected:
    engines:
      crio: {live: "[crio.runtime]\nselinux = false", files: {/etc/crio/crio.conf.d/99-nvidia.toml: null}}
  changes: [crio-config, crio-restart]
  repairs: [runtime-not-registered]
  says: ['monitor_path = \"/usr/libexec/crio/conmon\"']

- name: CRI-O with no runc on the PATH gets one for the toolkit
  node: crio
  collected: {programs: {runc: null}}
  says: [crio-runtime, '"crun"']

- name: Without crictl no container can run, so the node is not called well
  node: crio
  collected: {programs: {crictl: null}}
  findings: [test-container-skipped]
  state: blocked

- name: A CRI-O that does not answer is not called well
  node: crio
  collected: {engines: {crio: {live: ""}}}
  findings: [engine-not-responding]

- name: CRI-O is never installed
  node: engineless
  settings: {provision_engine: crio}
  findings: [engine-missing]

- name: EL gets Docker from Docker's repository, and its unit enabled
  node: rocky-adopted
  says: [Install Docker from Docker's repository, docker-ce, docker.service]

- name: EL gets containerd from there too
  node: rocky-adopted
  settings: {provision_engine: containerd}
  says: [containerd.io, containerd-config]
  never: [docker-ce-cli]

- name: EL's own Podman comes with the SELinux boolean
  node: rocky-adopted
  settings: {provision_engine: podman}
  collected: {engines: {selinux: Enforcing}}
  says: [Install Podman from the distribution, selinux-devices]
  quiet: [selinux-denies-gpu]

- name: Docker is not forced over podman-docker
  node: rocky-adopted
  settings: {provision_engine: docker}
  collected: {programs: {podman: true}, packages: {podman: "5:5.4.2-1.el9", podman-docker: "5:5.4.2-1.el9"}}
  findings: [engine-conflict]
  says: ["`dnf remove podman-docker`"]

- name: Nor over the Podman of EL 8
  node: rocky-adopted
  settings: {provision_engine: docker}
  collected: {os: {VERSION_ID: "8.10"}, programs: {podman: true}, packages: {podman: "4:4.9.4-1.el8"}}
  findings: [engine-conflict]

# The site's proxy and authorities.
- name: Docker gets the proxy, with its login in a file for root alone
  node: converged
  settings: &login {provision_proxy: "http://proxy.example:3128", provision_proxy_login: "me:hunter2"}
  collected: {engines: {docker: {process: {}}}}
  says: [docker-proxy, docker-restart, Docker has no proxy, '"mode": "0600"']
  never: [hunter2]

- name: A proxy that apt has and Docker has not
  node: converged
  collected: {site: &packages {package_proxy: "http://proxy.example:3128"}, engines: {docker: {process: {}}}}
  changes: []
  findings: [proxy-missing]
  says: ["provision_proxy: http://proxy.example:3128"]

- name: A proxy that Docker has and containerd has not
  node: containerd
  collected: {engines: {docker: {proxy: "http://proxy.example:3128"}}}
  findings: [proxy-missing]

- name: A proxy that apt has and Podman has not
  node: podman
  collected: {site: *packages}
  findings: [proxy-missing]

- name: An engine with a proxy of its own keeps it
  node: converged
  collected:
    site: *packages
    engines:
      docker: {process: {proxy: {HTTPS_PROXY: "http://other.example:8080"}}}
  state: ok
  quiet: [proxy-missing]

- name: A proxy in daemon.json would win over the setting
  node: converged
  settings: {provision_proxy: "http://proxy.example:3128"}
  collected: {engines: {docker: {proxy: "http://old.example:3128"}}}
  findings: [proxy-missing]

- name: Podman's proxy login is root's alone, and stays out of containers
  node: podman
  settings: *login
  says: [/root/.config/containers/containers.conf.d/provision-proxy.conf, http_proxy = false, append]

- name: Podman 4 has no place for a proxy login
  node: podman
  settings: *login
  collected: {engines: {podman: {version: podman version 4.3.1}}}
  findings: [proxy-missing]
  never: [podman-proxy]
  says: ['"HTTPS_PROXY": "http://provision-secret:proxy@proxy.example:3128"']

- name: An old Podman's own variables are not replaced
  node: podman
  settings: {provision_proxy: "http://proxy.example:3128"}
  collected: {engines: {podman: {version: podman version 4.3.1, env_files: [/etc/containers/containers.conf]}}}
  findings: [proxy-missing]
  never: [podman-proxy]

- name: A daemon that is older than the site's authority restarts
  node: containerd
  collected: {paths: {/usr/local/share/ca-certificates/provision-1.crt: 600}}
  says: [Restart containerd to load the certificate authorities]

- name: One that is younger does not
  node: containerd
  collected: {paths: {/usr/local/share/ca-certificates/provision-1.crt: 450}}
  never: [containerd-restart]

- name: A registry login is known to the plan by its placeholder
  node: converged
  settings: {provision_registry_login: "me:hunter2"}
  says: ["https://index.docker.io/v1/", "provision-secret:registry"]
  never: [hunter2]
