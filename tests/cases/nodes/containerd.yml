---
like: engineless
programs: {containerd: true}
packages: {containerd: 1.7.24~ds1-6}
units: {containerd.service: active enabled}
engines:
  containerd:
    version: containerd github.com/containerd/containerd 1.7.24~ds1 1.7.24~ds1-6
    process: {started: 500}
    config_modified: 400
    cri: {runtimes: {runc: "", nvidia: /usr/bin/nvidia-container-runtime}, cdi: true}
    nvidia_files: [/etc/containerd/config.toml]
    dump:
      stdout: |
        disabled_plugins = []
        version = 2
        [plugins."io.containerd.grpc.v1.cri"]
        enable_cdi = true
        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia.options]
        BinaryName = "/usr/bin/nvidia-container-runtime"
