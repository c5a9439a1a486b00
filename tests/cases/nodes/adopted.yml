---
# A working GPU node that someone else set up.
like: bare
loaded: 595.71.05 open
libraries: 595.71.05
built: {6.12.10-amd64: 595.71.05 open}
smi: {}
files:
  /var/run/cdi/nvidia.yaml: |
    kind: nvidia.com/gpu
    hostPath: /usr/lib/x86_64-linux-gnu/libcuda.so.595.71.05
paths:
  /sys/module/nouveau/initstate: null
  /lib/modules/6.12.10-amd64/build/include: 100
  /var/lib/dkms/nvidia/595.71.05/source: 100
  /dev/nvidia-uvm: 100
programs: {nvidia-smi: true, dockerd: true, containerd: true}
packages:
  build-essential: "12.12"
  dkms: 3.2.2-1
  docker.io: 26.1.5+dfsg1-9
  linux-headers-amd64: 6.12.10-1
  libcuda1: 595.71.05-1
  libnvidia-ml1: 595.71.05-1
  nvidia-driver-cuda: 595.71.05-1
  nvidia-kernel-open-dkms: 595.71.05-1
  nvidia-persistenced: 595.71.05-1
  libnvidia-container-tools: 1.19.1-1
  libnvidia-container1: 1.19.1-1
  nvidia-container-toolkit: 1.19.1-1
  nvidia-container-toolkit-base: 1.19.1-1
units:
  docker.service: active enabled
  nvidia-cdi-refresh.service: inactive enabled
  nvidia-persistenced.service: active enabled
docker:
  running: true
  info: {ServerVersion: 26.1.5+dfsg1, ContainersRunning: 0, Runtimes: [nvidia, runc], CDISpecDirs: [/etc/cdi]}
  config: {runtimes: [nvidia], cdi: true}
