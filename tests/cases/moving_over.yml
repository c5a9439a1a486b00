---
# Nodes as nvidia.nvidia_driver and DeepOps leave them. None gets a driver or engine anew.
- name: The role's default, Ubuntu's -server packages, with the old container runtime
  node: nvidia-role
  wanted: 535.230.02
  findings: &old [driver-end-of-life]
  repairs: [toolkit-vulnerable]
  changes: &adoption [repositories, kernel-blacklist, kernel-initramfs, driver-pin, driver-boot, kernel-hold,
                      toolkit-install, cdi-spec]

- name: The settings that the warnings give change no driver package either
  node: nvidia-role
  settings: {provision_driver_version: "535", provision_driver_source: auto, provision_upgrade: false}
  findings: *old
  changes: *adoption

- name: Another branch in the settings is a replacement, as the warning says
  node: nvidia-role
  settings: {provision_driver_version: 580, provision_driver_source: nvidia}
  wanted: 580.178.04
  says: [driver-install]

- name: DeepOps' DCGM 3 stays, and so does Ubuntu's driver beside the CUDA repository that it added
  node: nvidia-role
  settings: {provision_dcgm: true}
  collected:
    files: &cuda_repository
      /etc/apt/sources.list.d/cuda-ubuntu2204-x86_64.list: >-
        deb [signed-by=/usr/share/keyrings/cuda-archive-keyring.gpg]
        https://developer.download.nvidia.com/compute/cuda/repos/ubuntu2204/x86_64/ /
    packages: {cuda-keyring: 1.1-1, datacenter-gpu-manager: "1:3.3.9"}
    units: {nvidia-dcgm.service: active enabled}
  findings: *old
  changes: *adoption

- name: The role's cuda-drivers from NVIDIA's repository
  node: nvidia-role
  collected:
    files: *cuda_repository
    paths:
      /var/lib/dkms/nvidia-srv/535.230.02/source: null
      /var/lib/dkms/nvidia/535.230.02/source: 100
    packages:
      <<: &without_theirs
        nvidia-headless-535-server: null
        nvidia-headless-no-dkms-535-server: null
        nvidia-kernel-source-535-server: null
        nvidia-kernel-common-535-server: null
        nvidia-dkms-535-server: null
        nvidia-utils-535-server: null
        nvidia-compute-utils-535-server: null
        libnvidia-compute-535-server: null
        libnvidia-cfg1-535-server: null
      cuda-keyring: 1.0-1
      cuda-drivers-535: 535.230.02-1
      nvidia-driver-535: &cuda 535.230.02-0ubuntu1
      nvidia-dkms-535: *cuda
      nvidia-kernel-source-535: *cuda
      nvidia-utils-535: *cuda
      nvidia-compute-utils-535: *cuda
      libnvidia-compute-535: *cuda
      libnvidia-gl-535: *cuda
      xserver-xorg-video-nvidia-535: *cuda
      nvidia-modprobe: 580.126.09-0ubuntu1  # these two come from the repository's newest branch
      nvidia-settings: 580.126.09-0ubuntu1
  wanted: 535.230.02
  findings: *old
  changes: *adoption

- name: DeepOps on Ubuntu 24.04, with the open modules and its own toolkit role
  node: nvidia-role
  settings: {provision_driver_version: "580", provision_driver_modules: open}
  collected:
    os: {VERSION_ID: "24.04", VERSION_CODENAME: noble, PRETTY_NAME: Ubuntu 24.04}
    loaded: 580.126.09 open
    libraries: 580.126.09
    built: {5.15.0-130-generic: 580.126.09 open}
    files:
      /etc/apt/sources.list.d/nvidia-docker.list: null
      /etc/apt/sources.list.d/nvidia-container-toolkit.list: >-
        deb [signed-by=/usr/share/keyrings/nvidia-container-toolkit-keyring.gpg]
        https://nvidia.github.io/libnvidia-container/stable/deb/amd64 /
    paths:
      /var/lib/dkms/nvidia-srv/535.230.02/source: null
      /var/lib/dkms/nvidia-srv/580.126.09/source: 100
    packages:
      <<: *without_theirs
      nvidia-headless-580-server-open: &open 580.126.09-0ubuntu0.24.04.1
      nvidia-headless-no-dkms-580-server-open: *open
      nvidia-kernel-source-580-server-open: *open
      nvidia-dkms-580-server-open: *open
      nvidia-utils-580-server: *open
      nvidia-compute-utils-580-server: *open
      libnvidia-compute-580-server: *open
      docker-ce: &docker 5:28.3.3-1~ubuntu.24.04~noble
      docker-ce-cli: *docker
      nvidia-container-runtime: null
      libnvidia-container-tools: &toolkit 1.19.1-1
      libnvidia-container1: *toolkit
      nvidia-container-toolkit: *toolkit
      nvidia-container-toolkit-base: *toolkit
    docker: {info: {ServerVersion: 28.3.3, CDISpecDirs: [/etc/cdi]}}
  wanted: 580.126.09
  changes: [kernel-blacklist, kernel-initramfs, driver-pin, driver-boot, kernel-hold, toolkit-pin, cdi-spec]

- name: The role on EL, with the stream 580-dkms and the running kernel's headers alone
  node: rocky-adopted
  settings: {provision_engine: none, provision_driver_version: "580"}
  collected:
    loaded: 580.126.09 proprietary
    built: {5.14.0-503.1.1.el9_5.x86_64: 580.126.09 proprietary}
    packages:
      kernel-devel-matched: null
      kmod-nvidia-open-dkms: null
      "kernel-devel:x86_64": 5.14.0-503.1.1.el9_5
      epel-release: 9-7.el9
      kmod-nvidia-latest-dkms: &el 3:580.126.09-1.el9
      nvidia-driver: *el
      nvidia-driver-libs: *el
      nvidia-settings: *el
      cuda-drivers: *el
    site:
      dnf_files:
        /etc/yum.repos.d/cuda.repo: |
          [cuda]
          baseurl = https://developer.download.nvidia.com/compute/cuda/repos/rhel9/x86_64/
          gpgkey = https://developer.download.nvidia.com/compute/cuda/repos/rhel9/x86_64/D42D0685.pub
        /etc/dnf/modules.d/nvidia-driver.module: |
          [nvidia-driver]
          name=nvidia-driver
          stream=580-dkms
          profiles=default
          state=enabled
  wanted: 580.126.09
  findings: [kernel-updates-lack-headers]
  changes: [kernel-blacklist, kernel-initramfs, driver-pin, driver-boot, kernel-hold]
