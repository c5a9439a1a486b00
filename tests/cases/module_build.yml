---
- name: A running kernel that DKMS has only added the module for
  node: converged
  collected: &unbuilt {built: {6.12.10-amd64: null}, loaded: null, smi: null}
  repairs: [module-not-built]
  changes: [driver-build, driver-load]
  says: ["The running kernel, 6.12.10-amd64", "added it, but not built it"]
  never: [unbuild]

- name: A module that DKMS has built but not installed is built afresh
  node: converged
  collected:
    <<: *unbuilt
    paths: {/var/lib/dkms/nvidia/595.71.05/6.12.10-amd64/x86_64/module: 100}
  repairs: [module-not-built]
  says: ["built it, but not installed it", '"dkms", "unbuild", "nvidia/595.71.05"']

- name: The next kernel has no module, though the running one works
  node: converged
  collected:
    paths: {/boot/vmlinuz-6.12.20-amd64: 100, /lib/modules/6.12.20-amd64/build/include: 100}
  repairs: [module-not-built]
  changes: [driver-build]
  says: ["The next kernel, 6.12.20-amd64"]

- name: A module of another version than the libraries is replaced
  node: converged
  collected: {built: {6.12.10-amd64: 595.58.03 open}, loaded: null, smi: null}
  repairs: [module-not-built]
  says: [Its module is of driver 595.58.03]

- name: A broken DKMS tree takes the packages again
  node: converged
  collected:
    <<: *unbuilt
    paths: {/var/lib/dkms/nvidia/595.71.05/source: null, /var/lib/dkms/nvidia/595.71.05: 100}
  repairs: [module-not-built]
  says: [record of it is broken, --reinstall, '"rm", "-rf", "--", "/var/lib/dkms/nvidia/595.71.05"']

- name: What is left of another version is discarded before a build
  node: converged
  collected:
    <<: *unbuilt
    paths:
      /var/lib/dkms/nvidia/550.54.15: 100
      /var/lib/dkms/nvidia/595.71.05: 100
      /var/lib/dkms/nvidia-fs/2.22.3: 100
  says: ['"discard": ["/var/lib/dkms/nvidia/550.54.15"]']

- name: An old kernel that will not boot again needs no module
  node: converged
  collected: {paths: {/boot/vmlinuz-6.12.5-amd64: 50}}
  changes: []
  quiet: [module-not-built]

- name: A node with no driver yet has no fault
  quiet: [module-not-built, driver-library-mismatch, uvm-device-missing, compiler-mismatch]

- name: Ubuntu 22.04's HWE kernel gets gcc 12 before there is any compiler
  node: ubuntu
  collected:
    os: {VERSION_ID: "22.04", VERSION_CODENAME: jammy}
    module: {kernel_compilers: {6.12.10-amd64: "120300"}}
  apt: {distro: {gcc-12: [12.3.0-1ubuntu1~22.04]}}
  repairs: [nouveau-bound, compiler-mismatch]
  says: ['"gcc-12"', /etc/dkms/nvidia.conf, /etc/dkms/nvidia-srv.conf, the default compiler is gcc 11]

- name: A kernel like Oracle's UEK gets a gcc-toolset
  node: rocky
  collected: {module: {kernel_compilers: {5.14.0-503.1.1.el9_5.x86_64: "140201"}}}
  dnf: {repositories: {appstream: {gcc-toolset-14-gcc: [14.2.1-7.el9]}}}
  repairs: [nouveau-bound, compiler-mismatch]
  says: [Install gcc-toolset-14-gcc, /opt/rh/gcc-toolset-]

- name: The running kernel's compiler is read from /proc/version too
  node: converged
  collected:
    <<: *unbuilt
    files:
      /proc/version: >-
        Linux version 6.12.10-amd64 (debian-kernel@lists.debian.org) (x86_64-linux-gnu-gcc-14
        (Debian 14.2.0-19) 14.2.0, GNU ld (GNU Binutils for Debian) 2.44) #1 SMP
    packages: {gcc-14: 14.2.0-19}
    module: {compiler: "12\n"}
  repairs: [module-not-built, compiler-mismatch]
  changes: [driver-compiler, driver-build, driver-load]

- name: The site's own DKMS override is left alone
  node: converged
  collected:
    <<: *unbuilt
    packages: {gcc-15: 15.1.0-1}
    module:
      compiler: "14\n"
      kernel_compilers: {6.12.10-amd64: "150100"}
      shared_files: {/etc/dkms/nvidia.conf: ""}
  says: [/etc/dkms/nvidia-595.71.05.conf]
  never: [/etc/dkms/nvidia.conf]

- name: A kernel whose compiler cannot be had is refused
  node: converged
  collected:
    <<: *unbuilt
    module: {compiler: "14\n", kernel_compilers: {6.12.10-amd64: "150100"}}
  state: blocked
  findings: [compiler-mismatch]
  says: [Add a repository that has gcc-15]

- name: A compiler that is newer than the kernel's will do
  node: converged
  collected:
    <<: *unbuilt
    module: {compiler: "14\n", kernel_compilers: {6.12.10-amd64: "120200"}}
  quiet: [compiler-mismatch]

- name: A module that is built needs no compiler
  node: converged
  collected: {module: {compiler: "11\n", kernel_compilers: {6.12.10-amd64: "120300"}}}
  changes: []
  quiet: [compiler-mismatch]

- name: Lockdown enforces signatures without Secure Boot
  collected: {files: {/sys/kernel/security/lockdown: "none [integrity] confidentiality"}}
  findings: [secure-boot-unsigned]
  says: [Under kernel lockdown]
  never: [mokutil --import]

- name: So does module.sig_enforce
  collected: {files: {/sys/module/module/parameters/sig_enforce: "Y"}}
  findings: [secure-boot-unsigned]

- name: An installed module that is unsigned is not loaded in vain
  node: converged
  collected: {loaded: null, smi: null, secure_boot: {state: {stdout: SecureBoot enabled}, keys: []}}
  state: blocked
  findings: [secure-boot-unsigned]
  says: [the module that is installed, mokutil --import /var/lib/dkms/mok.pub]

- name: Secure Boot is read from the firmware where there is no mokutil
  collected: {secure_boot: {state: {status: 127}, keys: []}}
  findings: [secure-boot-unsigned]

- name: Shim with validation off enforces nothing
  collected:
    secure_boot:
      state: {stdout: "SecureBoot enabled\nSecureBoot validation is disabled in shim"}
      keys: []
    files:
      /sys/kernel/security/lockdown: "[none] integrity confidentiality"
      /sys/module/module/parameters/sig_enforce: "N"
  quiet: [secure-boot-unsigned]

- name: An unsigned module that DKMS cannot build again is refused
  node: adopted
  collected:
    loaded: null
    smi: null
    secure_boot: {state: {stdout: SecureBoot enabled}, keys: []}
    paths: {/var/lib/dkms/nvidia/595.71.05/source: null}
    packages: {nvidia-kernel-open-dkms: null}
  findings: [driver-not-pinned, secure-boot-unsigned]

- name: A runfile's modules are built again, for DKMS to sign
  settings: &runfile
    provision_driver_source: runfile
    provision_driver_version: "580.178.04"
    provision_driver_runfile_sha256: abababababababababababababababababababababababababababababababab
  collected:
    secure_boot:
      state: {stdout: SecureBoot enabled}
      keys: [{status: 1, stdout: /var/lib/dkms/mok.pub is already enrolled}]
  says: ['"dkms", "unbuild", "nvidia/580.178.04"']

- name: A runfile's driver is given a unit for nvidia-persistenced
  settings: *runfile
  says: [/usr/local/lib/systemd/system/nvidia-persistenced.service]
  never: [unbuild]

- name: DKMS is not asked for a module that an old installer builds only after the reboot
  settings: {<<: *runfile, provision_driver_version: "535.309.01"}
  findings: [driver-end-of-life]
  says: ['"builds": []', '"kernels": []', autoinstall]

- name: The site's own unit for it is kept
  node: runfile
  settings: {provision_driver_source: runfile}
  never: [/usr/local/lib/systemd]

- name: Ours goes when packages take over
  node: runfile
  settings: {provision_driver_source: nvidia}
  collected:
    module:
      shared_files: {/usr/local/lib/systemd/system/nvidia-persistenced.service: "# Written by provision"}
  says: ['"remove": ["/usr/local/lib/systemd/system/nvidia-persistenced.service"]']

- name: A kernel that checks nothing under Secure Boot keeps its unsigned module
  node: converged
  collected:
    secure_boot: {state: {stdout: SecureBoot enabled}, keys: []}
    files:
      /sys/kernel/security/lockdown: "[none] integrity confidentiality"
      /sys/module/module/parameters/sig_enforce: "N"
  state: ok
  quiet: [secure-boot-unsigned]

- name: A signing key goes with its setting
  node: converged
  collected:
    files: &fleet-key {/etc/dkms/framework.conf.d/zz-provision-signing.conf: mok_signing_key=/etc/dkms/provision-signing.key}
  changes: [driver-signing-key]
  says: ['"discard": ["/etc/dkms/framework.conf.d/zz-provision-signing.conf", "/etc/dkms/provision-signing.key"']

- name: It stays where the next kernel would load no module without it
  node: converged
  collected:
    files: *fleet-key
    secure_boot:
      state: {stdout: SecureBoot enabled}
      keys: [{status: 1, stdout: /etc/dkms/provision-signing.der is already enrolled}]
    module:
      signing:
        dkms_settings: [[zz.conf, mok_certificate, /etc/dkms/provision-signing.der]]
        certificates: {}
        absent_keys: [/var/lib/shim-signed/mok/MOK.priv]
        operators_keys: []
        efi: {}
        keyring: []
  changes: []
  findings: [signing-key-left]
