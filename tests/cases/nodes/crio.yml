---
like: engineless
programs: {crio: true, crictl: true}
units: {crio.service: active enabled}
kubelet_endpoint: unix:///var/run/crio/crio.sock
engines:
  crio:
    version: crio version 1.33.2
    process: {started: 500}
    live: &nvidia |
      [crio.runtime.runtimes.nvidia]
      runtime_path = "/usr/bin/nvidia-container-runtime"
    files:
      /etc/crio/crio.conf.d/10-crio.conf: |
        [crio.runtime]
        default_runtime = "crun"
        [crio.runtime.runtimes.crun]
        runtime_path = "/usr/libexec/crio/crun"
        monitor_path = "/usr/libexec/crio/conmon"
      /etc/crio/crio.conf.d/99-nvidia.toml: *nvidia
