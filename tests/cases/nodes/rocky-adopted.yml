---
# A working Rocky GPU node, without containers, that someone else set up.
like: rocky
loaded: 580.126.09 open
libraries: 580.126.09
built: {5.14.0-503.1.1.el9_5.x86_64: 580.126.09 open}
smi: {}
paths:
  /sys/module/nouveau/initstate: null
  /lib/modules/5.14.0-503.1.1.el9_5.x86_64/build/include: 100
  /var/lib/dkms/nvidia/580.126.09/source: 100
  /dev/nvidia-uvm: 100
programs: {nvidia-smi: true}
packages:
  dkms: 3.2.2-1.el9
  elfutils-libelf-devel: 0.191-4.el9
  gcc: 11.5.0-2.el9
  make: 1:4.3-8.el9
  tar: 2:1.34-7.el9
  kernel-devel-matched: 5.14.0-503.1.1.el9_5
  kmod-nvidia-open-dkms: &driver 3:580.126.09-1.el9
  libnvidia-ml: *driver
  nvidia-driver-cuda: *driver
  nvidia-kmod-common: *driver
  nvidia-modprobe: *driver
  nvidia-persistenced: *driver
units:
  nvidia-persistenced.service: active enabled
