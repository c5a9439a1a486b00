---
# What a failed task printed, what the node's logs add (`seen`), and what the operator must get.
- name: apt with unmet dependencies
  stdout: |
    The following packages have unmet dependencies:
     nvidia-driver-cuda : Depends: libcuda1 (= 595.91.07-1) but 595.71.05-1 is to be installed
  stderr: "E: Unable to correct problems, you have held broken packages."
  code: package-conflict
  says: "Depends: libcuda1 (= 595.91.07-1)"

- name: dpkg with a file in two packages
  stderr: |
    dpkg: error processing archive /var/cache/apt/archives/libnvidia-gl_580_amd64.deb (--unpack):
     trying to overwrite '/usr/lib/libnvidia-egl-gbm.so.1', which is also in package libnvidia-egl-gbm1
    E: Sub-process /usr/bin/dpkg returned an error code (1)
  code: package-conflict
  says: also in package libnvidia-egl-gbm1

- name: apt with a lock that was never freed
  stderr: |
    E: Could not get lock /var/lib/dpkg/lock-frontend. It is held by process 812 (unattended-upgr)
    E: Unable to acquire the dpkg frontend lock (/var/lib/dpkg/lock-frontend), is another process using it?
  seen: {lock_holder: unattended-upgr (process 812)}
  code: package-manager-busy
  says: unattended-upgr (process 812) holds

- name: apt that got its lock and failed of something else
  stdout: "Waiting for cache lock: Could not get lock /var/lib/dpkg/lock-frontend. It is held by process 812 (apt)..."
  stderr: "E: Failed to fetch http://me:hunter2@mirror.example/dkms.deb  404  Not Found"
  code: step-failed
  says: Failed to fetch http://mirror.example/dkms.deb 404

- name: apt without room
  stderr: "E: You don't have enough free space in /var/cache/apt/archives/."
  code: disk-full
  says: /var/cache/apt/archives/

- name: apt without the key
  stderr: |
    W: GPG error: https://mirror.example/cuda  InRelease: The following signatures couldn't be verified because the public key is not available: NO_PUBKEY A4B469963BF863CC
    E: The repository 'https://mirror.example/cuda  InRelease' is not signed.
  code: repo-key-rotated
  says: NO_PUBKEY A4B469963BF863CC

- name: apt that only warns of another repository's key
  stderr: |
    W: GPG error: https://other.example InRelease: The following signatures couldn't be verified because the public key is not available: NO_PUBKEY 0123456789ABCDEF
    E: Unable to locate package dkms
  code: step-failed
  says: Unable to locate package dkms

- name: dnf with a dependency that nothing provides
  stderr: |
    Error: 
     Problem: conflicting requests
      - nothing provides dkms >= 3.1.8 needed by kmod-nvidia-open-dkms-3:580.178.04-1.el9.noarch from cuda
  code: package-conflict
  says: nothing provides dkms >= 3.1.8

- name: dnf with a failed transaction test
  stderr: |
    Error: Transaction test error:
      file /usr/lib64/libcuda.so.1 from install of nvidia-driver-cuda-libs-3:580.178.04-1.el9.x86_64 conflicts with file from package xorg-x11-drv-nvidia-cuda-libs-3:550.144.03-1.el9.x86_64
  code: package-conflict
  says: from package xorg-x11-drv-nvidia-cuda-libs

- name: dnf with a transaction test that lacks room
  stderr: |
    Error: Transaction test error:
      installing package kernel-core-5.14.0-570.el9.x86_64 needs 31MB more space on the /boot filesystem

    Error Summary
    -------------
    Disk Requirements:
       At least 31MB more space needed on the /boot filesystem.
  code: disk-full
  says: 31MB more space needed on the /boot

- name: dnf with a package whose key it lacks
  stderr: |
    Public key for libnvidia-ml-580.178.04-1.el9.x86_64.rpm is not installed
    Error: GPG check FAILED
  code: repo-key-rotated
  says: Public key for libnvidia-ml

- name: dnf with a bad signature on the metadata
  stderr: "Error: Failed to download metadata for repo 'toolkit': repomd.xml GPG signature verification error: Bad GPG signature"
  code: repo-key-rotated
  says: repo 'toolkit'

- name: dnf with a lock
  stderr: rpmdb already locked by 4711
  seen: {lock_holder: dnf-automatic (process 4711)}
  code: package-manager-busy
  says: dnf-automatic

- name: dnf with a failed scriptlet
  stderr: |
    error: %prein(nvidia-persistenced-3:580.178.04-1.el9.x86_64) scriptlet failed, exit status 1
    Error in PREIN scriptlet in rpm package nvidia-persistenced
    Error: Transaction failed
  code: step-failed
  says: PREIN scriptlet in rpm package nvidia-persistenced

- name: A build that failed in a scriptlet while dnf exited 0
  cmd: [dkms, status, -k, 5.14.0-570.el9.x86_64]
  stdout: "nvidia/580.178.04: added"
  log: /var/lib/dkms/nvidia*/*/build/make.log
  seen:
    log: /var/lib/dkms/nvidia/580.178.04/build/make.log
    errors: ["nvidia/nv.c:93:10: fatal error: stdarg.h: No such file or directory"]
  code: module-not-built
  says: "fatal error: stdarg.h"

- name: The same with no log left
  cmd: [dkms, status, -k, 5.14.0-570.el9.x86_64]
  stdout: "nvidia/580.178.04: added"
  log: /var/lib/dkms/nvidia*/*/build/make.log
  code: module-not-built
  says: "nvidia/580.178.04: added"

- name: DKMS 3 under apt
  stdout: |
    Building module(s)....(bad exit status: 2)
    Error! Bad return status for module build on kernel: 6.14.0-24-generic (x86_64)
    Consult /var/lib/dkms/nvidia/535.104.05/build/make.log for more information.
    dpkg: error processing package nvidia-dkms-535 (--configure):
    dpkg: dependency problems prevent configuration of nvidia-driver-535:
     nvidia-driver-535 depends on nvidia-dkms-535; however:
  log: /var/lib/dkms/nvidia/535.104.05/build/make.log
  seen:
    log: /var/lib/dkms/nvidia/535.104.05/build/make.log
    errors: ["ERROR: modpost: GPL-incompatible module nvidia.ko uses GPL-only symbol '__rcu_read_lock'"]
  code: module-not-built
  says: GPL-only symbol

- name: DKMS 2 with a gcc that is too old
  stderr: &bad_build |
    Error! Bad return status for module build on kernel: 6.5.0-14-generic (x86_64)
    Consult /var/lib/dkms/nvidia/535.98/build/make.log for more information.
  log: /var/lib/dkms/nvidia/535.98/build/make.log
  seen:
    log: /var/lib/dkms/nvidia/535.98/build/make.log
    errors: ["cc: error: unrecognized command-line option '-ftrivial-auto-var-init=zero'"]
  code: compiler-mismatch
  says: -ftrivial-auto-var-init=zero

- name: A build that fills the disk
  stderr: *bad_build
  log: /var/lib/dkms/nvidia/535.98/build/make.log
  seen:
    log: /var/lib/dkms/nvidia/535.98/build/make.log
    errors: ["nv.c:1:1: fatal error: error writing to /tmp/cc1.s: No space left on device"]
  code: disk-full
  says: /tmp/cc1.s

- name: DKMS without headers
  stderr: "Error! Your kernel headers for kernel 6.1.0-9-amd64 cannot be found at /lib/modules/6.1.0-9-amd64/build or /lib/modules/6.1.0-9-amd64/source."
  code: kernel-headers-unavailable
  says: 6.1.0-9-amd64

- name: DKMS 2 with a source that is gone
  stderr: |
    Error! Could not locate dkms.conf file.
    File: /var/lib/dkms/nvidia/470.57.02/source/dkms.conf does not exist.
  code: module-not-built
  says: /var/lib/dkms/nvidia/470.57.02

- name: nvidia-installer with a failed build
  stderr: &installer |
    ERROR: An error occurred while performing the step: "Building kernel
           modules". See /var/log/nvidia-installer.log for details.

    ERROR: Installation has failed.  Please see the file
           '/var/log/nvidia-installer.log' for details.
  log: /var/log/nvidia-installer.log
  seen:
    log: /var/log/nvidia-installer.log
    errors: ["   nvidia/nv-mmap.c:303:5: error: implicit declaration of function 'vm_flags_set'"]
  code: module-not-built
  says: "nvidia-installer could not build the module: nvidia/nv-mmap.c:303:5"

- name: nvidia-installer that refuses
  stderr: |
    ERROR: Unable to find the development tool `make` in your path; please make
           sure that you have the package 'make' installed.

    ERROR: Installation has failed.  Please see the file
           '/var/log/nvidia-installer.log' for details.
  log: /var/log/nvidia-installer.log
  seen: {log: /var/log/nvidia-installer.log, errors: ["ERROR: Installation has failed."]}
  code: step-failed
  says: "that you have the package 'make' installed."
  never: Installation has failed

- name: update-initramfs on a full /boot
  stderr: |
    zstd: error 70 : Write error : cannot write block : No space left on device
    E: mkinitramfs failure zstd -q -1 -T0 70
    update-initramfs: failed for /boot/initrd.img-6.8.0-52-generic with 1.
  code: disk-full
  says: /boot/initrd.img-6.8.0-52-generic

- name: update-initramfs with a hook that fails
  stdout: "update-initramfs: Generating /boot/initrd.img-6.8.0-52-generic"
  stderr: |
    W: Possible missing firmware /lib/firmware/ast_dp501_fw.bin for module ast
    E: /usr/share/initramfs-tools/hooks/cryptroot failed with return 1.
    update-initramfs: failed for /boot/initrd.img-6.8.0-52-generic with 1.
  code: step-failed
  says: hooks/cryptroot failed
  never: Possible missing

- name: dracut on a full /boot
  stderr: |
    cp: error writing '/boot/initramfs-5.14.0-570.el9.x86_64.img': No space left on device
    dracut: dracut: creation of /boot/initramfs-5.14.0-570.el9.x86_64.img failed
  code: disk-full
  says: error writing '/boot/initramfs

- name: dracut without the kernel's modules
  stderr: "dracut[F]: Cannot find module directory /lib/modules/5.14.0-1.el9.x86_64/"
  code: step-failed
  says: Cannot find module directory

- name: A load that Secure Boot rejects
  msg: &load_failed >-
    Unable to restart service provision-nvidia-devices.service: Job for
    provision-nvidia-devices.service failed because the control process exited with error code.
  units: [provision-nvidia-devices.service]
  seen:
    journals:
      provision-nvidia-devices.service:
        - "modprobe: ERROR: could not insert 'nvidia': Key was rejected by service"
    kernel: [Loading of module with unavailable key is rejected]
  code: secure-boot-unsigned
  says: Key was rejected by service

- name: A load of Debian's renamed module on a GPU that is too old
  msg: *load_failed
  units: [provision-nvidia-devices.service]
  seen:
    journals: &no_device
      provision-nvidia-devices.service:
        - "modprobe: ERROR: could not insert 'nvidia_current': No such device"
        - "modprobe: ERROR: Error running install command 'modprobe -i nvidia-current ' for module nvidia: retcode 1"
        - "modprobe: ERROR: could not insert 'nvidia': Invalid argument"
    kernel:
      - "NVRM: The NVIDIA Tesla K80 GPU installed in this system is"
      - "NVRM:  supported through the NVIDIA 470.xx Legacy drivers. Please"
      - "NVRM:  visit http://www.nvidia.com/object/unix.html for more"
      - "NVRM: No NVIDIA GPU found."
  code: gpu-needs-legacy-branch
  says: Tesla K80 GPU installed in this system is supported through the NVIDIA 470.xx

- name: A load of the open module on a GPU without GSP
  msg: *load_failed
  units: [provision-nvidia-devices.service]
  seen:
    journals: *no_device
    kernel:
      - "NVRM: installed in this system is not supported by open"
      - "NVRM: nvidia.ko because it does not include the required GPU"
  code: gpu-needs-proprietary-modules
  says: not supported by open nvidia.ko

- name: A load while nouveau holds the GPUs
  msg: *load_failed
  units: [provision-nvidia-devices.service]
  seen:
    journals: *no_device
    kernel: ["NVRM: The NVIDIA probe routine was not called for 2 device(s)."]
  code: nouveau-bound
  says: probe routine was not called

- name: A load with an option that is no number
  msg: *load_failed
  units: [provision-nvidia-devices.service]
  seen:
    journals: *no_device
    kernel: ["nvidia: `off' invalid for parameter `NVreg_EnableMSI'"]
  code: module-option-invalid
  says: NVreg_EnableMSI

- name: A load that the kernel does not explain
  msg: *load_failed
  units: [provision-nvidia-devices.service]
  seen: {journals: *no_device}
  code: module-load-refused
  says: No such device
  never: Invalid argument

- name: Any unit
  msg: >-
    Unable to start service containerd.service: Job for containerd.service failed because the
    control process exited with error code.
  units: [containerd.service]
  seen:
    journals:
      containerd.service:
        - starting containerd
        - "containerd: failed to load TOML: /etc/containerd/config.toml: (12, 3): unexpected token"
        - shutting down
  code: step-failed
  says: "containerd.service did not start: containerd: failed to load TOML"

- name: A module of Ansible's that could not be put on the node
  msg: "MODULE FAILURE: No start of json char found"
  module_stderr: |
    Traceback (most recent call last):
      File "<stdin>", line 107, in <module>
    MemoryError
  code: step-failed
  says: MemoryError
  never: Traceback

- name: A load on a GPU that has left the bus
  msg: *load_failed
  units: [provision-nvidia-devices.service]
  seen:
    journals: *no_device
    kernel:
      - "NVRM: The NVIDIA GPU 0000:00:10.0"
      - "NVRM: (PCI ID: 10de:20b0) installed in this system has"
      - "NVRM: fallen off the bus and is not responding to commands."
      - "NVRM: None of the NVIDIA devices were initialized."
  code: gpu-missing
  says: "0000:00:10.0 (PCI ID: 10de:20b0) installed in this system has fallen off the bus"
