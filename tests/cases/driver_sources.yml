---
- name: A change to the distribution's driver leaves nothing of NVIDIA's
  node: converged
  settings: {provision_driver_source: distro}
  collected: {files: {/etc/apt/sources.list.d/provision-driver.sources: "Types: deb"}}
  apt: {distro: {libnvidia-ml1: [550.163.01-2], libcuda1: [550.163.01-2]}}
  wanted: 550.163.01
  findings: [driver-end-of-life]
  says:
    - nvidia-kernel-dkms=550.163.01-2
    - libnvidia-ml1=550.163.01-2
    - --purge
    - '"nvidia-kernel-open-dkms-"'
    - '"nvidia-driver-cuda-"'
    - '"remove": ["/etc/apt/sources.list.d/provision-driver.sources"'
  quiet: [driver-sources-mixed]

- name: A change from Debian's driver takes its helpers along
  node: converged
  settings: {provision_driver_source: nvidia}
  collected: &debians
    loaded: 550.163.01 open
    libraries: 550.163.01
    built: {6.12.10-amd64: 550.163.01 open}
    packages:
      nvidia-driver-cuda: null
      nvidia-kernel-open-dkms: null
      nvidia-open-kernel-dkms: &debian 550.163.01-2 installed maintainers@debian.org
      libcuda1: *debian
      libnvidia-ml1: *debian
      nvidia-persistenced: *debian
      glx-diversions: 1.2.2
  wanted: 595.91.07
  says: ['"nvidia-open-kernel-dkms-"', '"glx-diversions-"']

- name: If the new source does not have the version, the old driver stays
  node: converged
  settings: {provision_driver_source: nvidia, provision_driver_version: "595.80"}
  collected: *debians
  state: blocked
  findings: [driver-unavailable]
  never: [--purge]

- name: A driver from two sources is refused
  node: converged
  collected: &mixed {packages: {libcuda1: *debian}}
  state: blocked
  findings: [driver-sources-mixed]

- name: So it is on Ubuntu, where only the revision tells
  node: converged
  collected:
    os: {ID: ubuntu, VERSION_ID: "24.04"}
    packages: {nvidia-utils-595: 595.71.05-0ubuntu0.24.04.1}
  findings: [driver-sources-mixed]

- name: So it is on EL
  node: rocky-adopted
  settings: {provision_engine: none}
  collected: {packages: {xorg-x11-drv-nvidia-cuda-libs: 3:580.126.09-1.el9 installed RPM Fusion}}
  findings: [driver-sources-mixed]

- name: Naming the source that is to stay repairs the mixture
  node: converged
  settings: {provision_driver_source: nvidia}
  collected: *mixed
  apt: {nvidia: {libnvidia-ml1: [595.71.05-1], libcuda1: [595.71.05-1]}}
  wanted: 595.71.05
  repairs: [driver-sources-mixed]
  says: ['"start": ["nvidia-persistenced.service"']

- name: The distribution's settings library beside NVIDIA's driver is no mixture
  node: converged
  collected: {packages: {libxnvctrl0: 535.171.04-1 installed maintainers@debian.org}}
  state: ok
  quiet: [driver-sources-mixed, runfile-install, driver-branch-drift]

- name: A runfile is fetched, checked and installed with DKMS
  settings: &runfile
    provision_driver_source: runfile
    provision_driver_version: "580.178.04"
    provision_driver_runfile_sha256: "abababababababababababababababababababababababababababababababab"
  wanted: 580.178.04
  says: [tesla/580.178.04/NVIDIA-Linux-x86_64-580.178.04.run, "abababababababababababababababababababababababababababababababab", --dkms, --kernel-module-type=open, TMPDIR=/var/tmp]
  never: [provision-driver.sources]

- name: It does not unpack itself where no program runs
  settings: *runfile
  collected:
    site: {disks: {/tmp: &noexec {device: 2, free: 99000000000, noexec: true}, /var/tmp: *noexec}}
  says: [TMPDIR=/var/cache]

- name: An installer that must load its module runs after the reboot
  collected: {gpus: ["102d"]}
  settings: {provision_driver_source: runfile, provision_driver_version: "470.256.02", provision_driver_runfile_sha256: "abababababababababababababababababababababababababababababababab"}
  findings: [driver-end-of-life]
  says: ['"then": [["env"']
  never: [--skip-module-load, --kernel-module-type]

- name: A runfile needs an exact version
  settings: {provision_driver_source: runfile, provision_driver_version: 580}
  findings: [runfile-unspecified]

- name: A runfile needs a checksum
  settings: {provision_driver_source: runfile, provision_driver_version: "580.178.04"}
  findings: [runfile-unspecified]
  says: [provision_driver_runfile_sha256]

- name: Packages make way for a runfile
  node: converged
  settings: *runfile
  says: ['"nvidia-kernel-open-dkms-"', '"libcuda1-"', '"remove": ["/etc/apt/preferences.d/00-provision-driver.pref"']
  never: ['"nvidia-container-toolkit-"']

- name: They stay if it cannot be had
  node: converged
  settings: *runfile
  apt: {probe: {status: 1, stderr: "HTTP Error 404: Not Found"}}
  state: blocked
  findings: [repo-unreachable]

- name: A runfile's driver that someone else installed is only verified
  node: runfile
  findings: [runfile-install]
  changes: [toolkit-pin]

- name: Given its source, it is kept and not installed again
  node: runfile
  settings: {provision_driver_source: runfile}
  wanted: 595.71.05
  quiet: [runfile-install]
  never: [driver-install]

- name: A runfile's driver is removed only once the packages are downloaded
  node: runfile
  settings: {provision_driver_source: nvidia}
  says: ['"--download-only"], ["nvidia-uninstall"']

- name: A runfile's driver beside packages is refused
  node: adopted
  collected: {programs: {nvidia-uninstall: true}}
  state: blocked
  findings: [runfile-install]

- name: Libraries that nothing owns or can remove are refused
  node: runfile
  settings: {provision_driver_source: nvidia}
  collected: {programs: {nvidia-uninstall: null}}
  state: blocked
  findings: [runfile-install]

- name: Under Secure Boot, Ubuntu's signed modules take the place of DKMS
  node: ubuntu
  collected: {secure_boot: {state: {stdout: SecureBoot enabled}, keys: []}}
  apt:
    distro:
      nvidia-headless-no-dkms-580-server-open: [580.178.04-0ubuntu0.24.04.1]
      linux-modules-nvidia-580-server-open-6.12.10-amd64: [6.12.10-1]
      linux-modules-nvidia-580-server-open-amd64: [6.12.20-1, 6.12.10-1+1]
  says: [signed open modules, linux-modules-nvidia-580-server-open-6.12.10-amd64, open-amd64=6.12.10-1+1]
  never: [build-essential]
  quiet: [secure-boot-unsigned]

- name: A kernel that has none is refused
  node: ubuntu
  collected: {secure_boot: {state: {stdout: SecureBoot enabled}, keys: []}}
  apt: {distro: {nvidia-headless-no-dkms-580-server-open: [580.178.04-0ubuntu0.24.04.1]}}
  findings: [driver-unavailable]

- name: Blackwell on proprietary modules gets the open ones
  node: converged
  collected: &proprietary
    gpus: ["2b85"]
    loaded: 595.71.05 proprietary
    built: {6.12.10-amd64: 595.71.05 proprietary}
    smi: {status: 6, stdout: No devices were found}
    packages: {nvidia-kernel-open-dkms: null, nvidia-kernel-dkms: 595.71.05-1}
  repairs: [gpu-needs-open-modules]
  says: [nvidia-kernel-open-dkms=595.71.05-1]

- name: Ampere on proprietary modules keeps them
  node: converged
  collected:
    loaded: 595.71.05 proprietary
    built: {6.12.10-amd64: 595.71.05 proprietary}
    packages: {nvidia-kernel-open-dkms: null, nvidia-kernel-dkms: 595.71.05-1}
  state: ok
  quiet: [gpu-needs-open-modules, gpu-needs-legacy-branch]

- name: Volta under a branch that dropped it goes back to 580
  node: rocky-adopted
  settings: {provision_engine: none}
  collected:
    gpus: ["1db4"]
    loaded: null
    smi: null
    libraries: 595.91.07
    built: {5.14.0-503.1.1.el9_5.x86_64: 595.91.07 open}
    packages: {kmod-nvidia-open-dkms: 3:595.91.07-1.el9}
  wanted: 580.178.04
  repairs: [gpu-needs-legacy-branch]

- name: Volta and Ampere share a driver
  node: ubuntu
  collected: {gpus: ["1db4", "20b0"]}
  says: [proprietary modules]
  quiet: [gpu-generations-conflict]

- name: Going back to 580 on Ubuntu leaves none of the later branch's packages
  node: converged
  settings: {provision_driver_version: 580}
  collected:
    os: {ID: ubuntu, VERSION_ID: "24.04"}
    packages:
      libcuda1: null
      libnvidia-ml1: null
      nvidia-driver-cuda: null
      nvidia-kernel-open-dkms: null
      nvidia-dkms-open: 595.71.05-1ubuntu1
      libnvidia-compute: 595.71.05-1ubuntu1
  apt: {nvidia: {libnvidia-compute: [595.91.07-1ubuntu1]}}
  says: [nvidia-dkms-580-open=, '"nvidia-dkms-open-"', '"libnvidia-compute-"']

- name: Ubuntu's DKMS driver that has loaded under Secure Boot is not swapped for the prebuilt one
  node: converged
  collected:
    os: {ID: ubuntu, VERSION_ID: "24.04"}
    secure_boot: {state: {stdout: SecureBoot enabled}, keys: []}
    packages:
      libcuda1: null
      libnvidia-ml1: null
      nvidia-driver-cuda: null
      nvidia-kernel-open-dkms: null
      nvidia-dkms-595-server-open: 595.71.05-1
  state: blocked
  findings: [secure-boot-unsigned]
  quiet: [driver-unavailable]
