---
# Compute-only package sets. The first whose last_branch admits the branch applies, and the first
# package of a set carries the driver's version. {branch} is the branch's number.
families:
  ubuntu:
    manager: apt
    traits: &debian
      authorities: /usr/local/share/ca-certificates
      authority_bundle: /etc/ssl/certs/ca-certificates.crt
      has_apparmor: true
      has_docker: true
      has_init_scripts: true
      has_dma_buf: false
      bridge_modules: modules-extra
      newer_python: null
      python_with_venv: python{version}-venv
      rdma_packages: [rdma-core, ibverbs-providers, ibverbs-utils, infiniband-diags]
    nvidia:
      sets:
        - last_branch: 580
          open:
            - nvidia-dkms-{branch}-open
            - libnvidia-compute-{branch}
            - nvidia-utils-{branch}
            - nvidia-compute-utils-{branch}
            - libnvidia-cfg1-{branch}
          proprietary:
            - nvidia-dkms-{branch}
            - libnvidia-compute-{branch}
            - nvidia-utils-{branch}
            - nvidia-compute-utils-{branch}
            - libnvidia-cfg1-{branch}
        - open: [nvidia-dkms-open, libnvidia-compute, nvidia-persistenced, libnvidia-cfg1]
          proprietary: [nvidia-dkms, libnvidia-compute, nvidia-persistenced, libnvidia-cfg1]
    distro:
      components: [restricted]
      components_from: {590: multiverse}
      sets:
        - open: ["nvidia-headless-{branch}-server-open", "nvidia-utils-{branch}-server"]
          proprietary: ["nvidia-headless-{branch}-server", "nvidia-utils-{branch}-server"]
      signed:
        open:
          - nvidia-headless-no-dkms-{branch}-server-open
          - nvidia-utils-{branch}-server
          - linux-modules-nvidia-{branch}-server-open
        proprietary:
          - nvidia-headless-no-dkms-{branch}-server
          - nvidia-utils-{branch}-server
          - linux-modules-nvidia-{branch}-server
    docker_components: [universe]
    from_components: [docker.io, podman, conmon, crun, netavark, "golang-github-containers-*"]
  debian:
    manager: apt
    traits: *debian
    nvidia:
      components: [contrib]
      sets:
        - open: [nvidia-kernel-open-dkms, nvidia-driver-cuda, nvidia-persistenced]
          proprietary: [nvidia-kernel-dkms, nvidia-driver-cuda, nvidia-persistenced]
    distro:
      components: [contrib, non-free, non-free-firmware]
      sets:
        - open: [nvidia-open-kernel-dkms, nvidia-smi, libcuda1, nvidia-persistenced]
          proprietary: [nvidia-kernel-dkms, nvidia-smi, libcuda1, nvidia-persistenced]
      helpers:
        - glx-alternative-mesa
        - glx-alternative-nvidia
        - glx-diversions
        - nvidia-installer-cleanup
        - nvidia-kernel-common
        - nvidia-support
        - update-glx
  el:
    ids: [rhel, rocky, almalinux, ol]
    manager: dnf
    traits:
      authorities: /etc/pki/ca-trust/source/anchors
      authority_bundle: /etc/pki/tls/cert.pem
      has_apparmor: false
      has_docker: false
      has_init_scripts: false
      has_dma_buf: true
      bridge_modules: modules
      newer_python: python3.12
      python_with_venv: python{version}
      rdma_packages: [rdma-core, libibverbs, libibverbs-utils, infiniband-diags]
    nvidia:
      sets:
        - open: [kmod-nvidia-open-dkms, nvidia-driver-cuda, nvidia-modprobe, nvidia-persistenced]
          proprietary: [kmod-nvidia-latest-dkms, nvidia-driver-cuda, nvidia-modprobe, nvidia-persistenced]
    distro:
      sets: []
    build_packages: [gcc, make, elfutils-libelf-devel, tar, dkms]
    locked:
      - cuda-drivers
      - kmod-nvidia-latest-dkms
      - kmod-nvidia-open-dkms
      - libnvidia-cfg
      - libnvidia-fbc
      - libnvidia-gpucomp
      - libnvidia-ml
      - libnvidia-nscq
      - libnvsdm
      - nvidia-driver
      - nvidia-driver-NVML
      - nvidia-driver-NvFBCOpenGL
      - nvidia-driver-common
      - nvidia-driver-cuda
      - nvidia-driver-cuda-libs
      - nvidia-driver-libs
      - nvidia-fabric-manager
      - nvidia-fabricmanager
      - nvidia-imex
      - nvidia-kmod-common
      - nvidia-libXNVCtrl
      - nvidia-modprobe
      - nvidia-open
      - nvidia-persistenced
      - nvidia-settings
      - nvidia-xconfig
    docker_key_fingerprint: 060A61C51B558A7F742B77AAC52FEB6B621E9F35

# `offers` guides `auto`. Whether a version can really be had is asked of the node's apt or dnf.
releases:
  - family: ubuntu
    version: "22.04"
    key_file: 3bf863cc.pub
    key_fingerprint: EB693B3035CD5710E231E123A4B469963BF863CC
    offers: {nvidia: [535, 550, 580, 595, 620], distro: [470, 535, 580]}
    docker_packages: [docker.io]
  - family: ubuntu
    version: "24.04"
    key_file: 3bf863cc.pub
    key_fingerprint: EB693B3035CD5710E231E123A4B469963BF863CC
    offers: {nvidia: [580, 595, 620], distro: [535, 580]}
    docker_packages: [docker.io]
  - family: ubuntu
    version: "26.04"
    key_file: 60DF8A40.pub
    key_fingerprint: 14BAFBC7562AD710CA04E69905FBB6DA60DF8A40
    offers: {nvidia: [595, 620], distro: [580, 595]}
    docker_packages: [docker.io]
  - family: debian
    version: "12"
    key_file: 3bf863cc.pub
    key_fingerprint: EB693B3035CD5710E231E123A4B469963BF863CC
    offers: {nvidia: [580, 595, 620], distro: [535]}
    docker_packages: [docker.io]
  - family: debian
    version: "13"
    key_file: 8793F200.pub
    key_fingerprint: 02182E60104FCDC26EAE1B8597A5D4CB8793F200
    offers: {nvidia: [595, 620], distro: [550]}
    docker_packages: [docker.io, docker-cli]
    broken:
      - {source: distro, branch: 550, flavour: open, from_kernel: 6.12.107}
  - family: el
    version: "8"
    key_file: D42D0685.pub
    key_fingerprint: 610C7B14E068A878070DA4E99CD0A493D42D0685
    offers: {nvidia: [470, 535, 550, 580, 595, 620], distro: []}
    docker_packages: []
    streams: true
  - family: el
    version: "9"
    key_file: D42D0685.pub
    key_fingerprint: 610C7B14E068A878070DA4E99CD0A493D42D0685
    offers: {nvidia: [535, 550, 580, 595, 620], distro: []}
    docker_packages: []
    streams: true
  - family: el
    version: "10"
    key_file: CDF6BA43.pub
    key_fingerprint: CDF6BA43  # only its last digits are known
    offers: {nvidia: [580, 595, 620], distro: []}
    docker_packages: []

# By `uname -m`: what NVIDIA's repository and dpkg call it.
architectures:
  x86_64: {nvidia: x86_64, dpkg: amd64}
  aarch64: {nvidia: sbsa, dpkg: arm64}

build_packages: [build-essential, dkms]
docker_ce_packages: [docker-ce, docker-ce-cli, containerd.io]
# All that a repository or component which provision adds for the driver may upgrade or replace.
# NVIDIA's newer DKMS packages want the dkms of its own repository.
from_nvidia: ["*nvidia*", "cuda-drivers*", "datacenter-gpu-manager*", dkms, libcuda1, "libnvsdm*", nvlsm]
