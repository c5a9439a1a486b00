---
- name: Debian 13 has no 580, so a new node takes the newest 595
  state: pending
  wanted: 595.91.07
  changes: [repositories, kernel-build-tools, kernel-blacklist, kernel-initramfs, driver-install, driver-pin,
            driver-boot, kernel-hold, toolkit-install, docker-install, docker-config, cdi-spec, reboot]
  says: [nvidia-kernel-open-dkms=595.91.07-1, cuda/repos/debian13/x86_64/, "Pin: version 595.91.07-1"]
  never: [cuda-drivers", nvidia-open"]

- name: Ubuntu takes NVIDIA's 580, though its own archive has a newer one of that name
  node: ubuntu
  wanted: 580.178.04
  says: [nvidia-dkms-580-open=580.178.04-0ubuntu1, nvidia-utils-580, ubuntu2404/x86_64]

- name: From 590 on, Ubuntu's package names hold no branch
  node: ubuntu
  settings: {provision_driver_version: 595}
  says: [nvidia-dkms-open=595.91.07-1ubuntu1, '"libnvidia-compute"']

- name: An Ubuntu LTS newer than the catalog is served like the last
  node: ubuntu
  collected: {os: {VERSION_ID: "28.04"}}
  wanted: 595.91.07
  says: [ubuntu2804/x86_64]

- name: Arm servers use the sbsa and arm64 repositories
  node: ubuntu
  collected: {machine: aarch64, gpus: ["2342"]}
  says: [ubuntu2404/sbsa, stable/deb/arm64, open modules]

- name: Ubuntu's own driver is the server flavour
  node: ubuntu
  settings: {provision_driver_source: distro}
  says: [nvidia-headless-580-server-open=580.178.04-0ubuntu0.24.04.1]
  never: [provision-driver.sources]

- name: Debian's own driver needs non-free, from the node's own mirror
  settings: {provision_driver_source: distro}
  wanted: 550.163.01
  findings: [driver-end-of-life]
  says: ["URIs: http://mirror.example/debian", "Components: contrib non-free non-free-firmware"]

- name: Pascal gets the proprietary 580
  node: ubuntu
  collected: {gpus: ["1b38"]}
  says: [nvidia-dkms-580=580.178.04-0ubuntu1]

- name: Pascal beside Ampere gets the proprietary modules for both
  node: ubuntu
  collected: {gpus: ["20b0", "1b38"]}
  says: [proprietary modules]

- name: Pascal is refused a branch after 580
  node: ubuntu
  collected: {gpus: ["1b38"]}
  settings: {provision_driver_version: 595}
  state: blocked
  wanted: "595"
  changes: []
  findings: [gpu-needs-legacy-branch]
  says:
    - Driver 595 does not support the Tesla P40 at 0000:17:00.0.
    - "Set provision_driver_version: 580 for this node."

- name: Volta on Debian 13 is sent to Debian's own packages
  collected: {gpus: ["1db4"]}
  findings: [gpu-needs-legacy-branch]
  says: ["provision_driver_source: distro"]

- name: Blackwell is refused Debian's 550
  collected: {gpus: ["2901"]}
  settings: {provision_driver_source: distro}
  findings: [driver-unavailable]
  says: ["provision_driver_source: nvidia"]

- name: An H200 is refused 535
  node: ubuntu
  collected: {gpus: ["2335"]}
  settings: {provision_driver_version: 535}
  findings: [gpu-needs-newer-branch]

- name: Blackwell is refused the proprietary modules
  collected: {gpus: ["2901"]}
  settings: {provision_driver_modules: proprietary}
  findings: [gpu-needs-open-modules]

- name: Pascal is refused the open modules
  node: ubuntu
  collected: {gpus: ["1b38"]}
  settings: {provision_driver_modules: open}
  findings: [gpu-needs-proprietary-modules]

- name: Pascal and Blackwell share no driver
  collected: {gpus: ["1b38", "2901"]}
  findings: [gpu-generations-conflict]

- name: Fermi has no driver
  collected: {gpus: ["1091"]}
  findings: [gpu-unsupported]

- name: A GPU newer than the catalog gets the newest branch, and a warning
  collected: {gpus: ["3f00"]}
  apt: {nvidia: {nvidia-kernel-open-dkms: [620.70.06-1]}}
  wanted: 620.70.06
  findings: [gpu-unknown]

- name: An exact version is taken as given
  settings: {provision_driver_version: "595.71.05"}
  says: [nvidia-kernel-open-dkms=595.71.05-1]

- name: A version that is not offered is refused, with those that are
  settings: {provision_driver_version: "595.80"}
  state: blocked
  findings: [driver-unavailable]
  says: [595.91.07]

- name: The site's own package set replaces the catalog's
  settings: {provision_driver_packages: [nvidia-kernel-open-dkms, site-cuda]}
  says: [site-cuda]
  never: [nvidia-driver-cuda]

- name: Before 545 the open modules refuse some GPUs, so they are not the default
  collected: {os: {VERSION_ID: "12"}, gpus: ["2684"]}
  settings: {provision_driver_source: distro}
  apt: {distro: {nvidia-kernel-dkms: [535.261.03-1]}}
  findings: [driver-end-of-life]
  says: [535.261.03 (proprietary modules)]
