---
- name: A held lock is waited for, and its holder named
  collected: {dpkg: {locked: true}, site: {lock_holder: unattended-upgr (process 812)}}
  settings: {provision_package_lock_timeout: 90}
  repairs: [nouveau-bound, package-manager-busy]
  says: [unattended-upgr (process 812), Lock::Timeout=90, '"preflight": {"lock_timeout": 90']

- name: A held lock is no matter where no package is due
  node: converged
  collected: {dpkg: {locked: true}, site: {lock_holder: apt-get (process 812)}}
  state: ok
  quiet: [package-manager-busy]

- name: Someone else's interrupted install of the driver is finished
  node: converged
  collected: {paths: {/var/lib/dpkg/updates/0001: 1}, site: {half_installed: [nvidia-kernel-open-dkms]}}
  repairs: [package-manager-busy]
  changes: [packages-finish]

- name: That of other software is not
  collected: {site: {half_installed: [dkms, postgresql-17]}}
  findings: [package-manager-busy]
  says: [postgresql-17, dpkg --configure -a]

- name: A full /boot cannot take the new initramfs
  collected:
    site:
      boot_sizes: &images {/boot/initrd.img-6.12.10-amd64: 104857600, /boot/vmlinuz-6.12.10-amd64: 10485760}
      disks: &small-boot {/boot: {device: 2, free: 41943040}}
  state: blocked
  findings: [disk-full]
  says: [Free 60 MiB there]

- name: Where nothing is due, it is a warning
  node: converged
  collected: {site: {boot_sizes: *images, disks: *small-boot}}
  state: ok
  findings: [disk-full]

- name: Downloads, unpacked files and the build share a disk
  collected: {site: {disks: {/usr: &root {device: 1, free: 2147483648}, /var/cache: *root, /var/lib: *root}}}
  apt: &sizes {sizes: "Need to get 500 MB of archives.\nAfter this operation, 1500 MB of additional disk space will be used.\n"}
  findings: [disk-full]
  says: [Free 976 MiB]

- name: On disks of their own, the same room is enough
  collected:
    site:
      disks: {/usr: *root, /var/cache: {device: 2, free: 2147483648}, /var/lib: {device: 3, free: null}}
  apt: *sizes
  state: pending
  quiet: [disk-full]

- name: apt gets the proxy, with its password hidden and the site's mirror left out
  settings:
    provision_engine: none
    provision_proxy: http://proxy.example:3128/
    provision_proxy_login: "ops:hunter2"
    provision_no_proxy: .example
  repairs: [proxy-missing, nouveau-bound]
  says: ["http://provision-secret:proxy@proxy.example:3128", "Proxy::mirror.example", '"mode": "0600"']
  never: [hunter2, "Proxy::developer"]

- name: A download that fails where only the shell has a proxy
  collected: {site: {shell_proxy: "http://proxy.example:3128"}}
  settings: {provision_engine: none}
  apt: &timeout {key: {status: 100, stderr: "E: Failed to fetch. Could not connect, connection timed out"}}
  findings: [proxy-missing]
  says: ["provision_proxy: http://proxy.example:3128"]

- name: With a proxy of its own, the cause lies elsewhere
  collected: {site: {shell_proxy: "http://proxy.example:3128", package_proxy: "http://proxy.example:3128"}}
  settings: {provision_engine: none}
  apt: *timeout
  findings: [repo-unreachable]
  quiet: [proxy-missing]

- name: A certificate that is not trusted points to the setting
  settings: {provision_engine: none}
  apt: {key: {status: 100, stderr: "E: Failed to fetch. Certificate verification failed"}}
  findings: [repo-unreachable]
  says: [provision_ca_certificate]

- name: A keyring without the repository's current key gains it
  node: converged
  collected:
    files: &site-entry
      /etc/apt/sources.list.d/cuda.list: >-
        deb [signed-by=/usr/share/keyrings/cuda.gpg] https://developer.download.nvidia.com/compute/cuda/repos/debian13/x86_64/ /
    site: {keyrings: {/usr/share/keyrings/cuda.gpg: mDMEAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE=}}
  repairs: [repo-key-rotated]
  changes: [repository-key]
  says: ['"path": "/usr/share/keyrings/cuda.gpg", "content": "mDMEAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB']

- name: A keyring that has it is left alone
  node: converged
  collected: {files: *site-entry, site: {keyrings: {/usr/share/keyrings/cuda.gpg: mDMEAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=}}}
  state: ok
  quiet: [repo-key-rotated]

- name: A key that only apt finds missing is named
  settings: {provision_engine: none}
  collected: {files: *site-entry}
  apt:
    update: >-
      W: GPG error: https://developer.download.nvidia.com/compute/cuda/repos/debian13/x86_64 InRelease:
      NO_PUBKEY A4B469963BF863CC
  findings: [repo-key-rotated]
  says: [cuda.list]

- name: Two entries of the site's with different keys stop apt
  collected:
    files: &clash
      /etc/apt/sources.list.d/a.list: deb [signed-by=/etc/apt/keyrings/a.gpg] https://toolkit.example/deb /
      /etc/apt/sources.list.d/b.sources: "Types: deb\nURIs: https://toolkit.example/deb/\nSuites: ./"
  state: blocked
  findings: [repo-signed-by-conflict]

- name: Where apt is not needed, that is a warning
  node: converged
  collected: {files: *clash}
  state: ok
  findings: [repo-signed-by-conflict]

- name: Where one of the two is provision's, it goes
  node: converged
  collected:
    files:
      /etc/apt/sources.list.d/a.list: deb [signed-by=/etc/apt/keyrings/a.gpg] https://toolkit.example/deb /
      /etc/apt/sources.list.d/provision-toolkit.sources: "Types: deb\nURIs: https://toolkit.example/deb/\nSuites: ./\nSigned-By: /b.asc"
  repairs: [repo-signed-by-conflict]
  changes: [repository-duplicate]

- name: Two suites of one mirror may have different keys
  node: converged
  collected:
    files:
      /etc/apt/sources.list.d/a.list: deb [signed-by=/etc/apt/keyrings/a.gpg] http://mirror.example/debian trixie-site main
  quiet: [repo-signed-by-conflict]

- name: An initramfs from before the blacklist would bring nouveau back
  node: converged
  collected: {paths: {/boot/initrd.img-6.12.10-amd64: 150}}
  repairs: [nouveau-bound]
  changes: [kernel-initramfs]

- name: nova_core holds the GPUs
  collected: {paths: {/sys/module/nouveau/initstate: null, /sys/module/nova_core/initstate: 1}}
  repairs: [nouveau-bound]
  says: [held by nova_core]

- name: No reboot helps where the boot loads nouveau by name
  collected: {site: {boot_options: [rd.driver.pre=nouveau]}}
  findings: [nouveau-bound]
  says: [command line]

- name: A nouveau that is loaded and holds no GPU is no reason to reboot
  node: converged
  collected: {paths: {/sys/module/nouveau/initstate: 1}}
  state: ok
  quiet: [nouveau-bound]
