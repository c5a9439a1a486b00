---
# One cause for each GPU, and no fix that the node's state rules out.
- name: Firmware that is missing is installed, and no card is reseated
  node: converged
  collected: &no-firmware
    smi: &none {status: 6, stdout: No devices were found}
    health: &asked-for-firmware
      kernel_log:
        stdout: |
          [ 5.1] nvidia 0000:17:00.0: Direct firmware load for nvidia/595.71.05/gsp_tu10x.bin failed with error -2
          [ 5.2] NVRM: GPU 0000:17:00.0: RmInitAdapter failed! (0x61:0x56:1599)
          [ 5.3] NVRM: GPU 0000:17:00.0: rm_init_adapter failed, device minor number 0
          [ 5.4] nvidia 0000:18:00.0: firmware: failed to load nvidia/595.71.05/gsp_tu10x.bin (-2)
          [ 5.5] NVRM: GPU 0000:18:00.0: RmInitAdapter failed! (0x61:0x56:1599)
  state: failed
  faults: [gpu-firmware-missing]
  changes: [repositories, driver-install]
  says: [firmware-nvidia-gsp, "GPUs at 0000:17:00.0 and 0000:18:00.0"]
  never: [reseat]
- name: Under a driver that is managed elsewhere, the missing firmware blocks
  node: converged
  settings: &unmanaged {provision_driver_source: none}
  collected: *no-firmware
  findings: [gpu-firmware-missing]
  says: [/lib/firmware/nvidia/595.71.05/gsp_tu10x.bin]
  never: [reseat]
- name: Firmware that is on the disk is not installed again
  node: converged
  collected:
    <<: *no-firmware
    paths: {/lib/firmware/nvidia/595.71.05/gsp_tu10x.bin.zst: 100}
  findings: [gpu-firmware-missing]
  says: [initramfs]
  never: [reseat, Install the]
- name: GPUs that work without their firmware need none
  node: converged
  collected: {health: *asked-for-firmware}
  state: ok
- name: The firmware of one GPU does not hide that another is lost
  node: converged
  settings: *unmanaged
  collected:
    smi: *none
    health:
      kernel_log:
        stdout: |
          [ 5.1] nvidia 0000:17:00.0: Direct firmware load for nvidia/595.71.05/gsp_tu10x.bin failed with error -2
          [ 5.2] NVRM: GPU 0000:17:00.0: RmInitAdapter failed! (0x61:0x56:1599)
          [ 5.3] NVRM: GPU 0000:18:00.0: RmInitAdapter failed! (0x62:0x25:2535)
  findings: [gpu-firmware-missing, gpu-missing]
  says: ["start the GPU at 0000:17:00.0:", "40GB at 0000:18:00.0."]
- name: A card that reads as all ones is lost, whatever else the log says of it
  node: converged
  collected:
    smi: *none
    health:
      <<: *asked-for-firmware
      slots:
        "0000:17:00.0": &dead {header: ffffffffffffffffffffffffffffffff}
        "0000:18:00.0": *dead
  findings: [gpu-missing]
  quiet: [gpu-firmware-missing]
- name: One GPU without a memory range is not reseated, though the module serves the other
  node: converged
  collected: &no-range
    smi: {gpus: [0]}
    health:
      kernel_log:
        stdout: |
          [ 4.0] NVRM: This PCI I/O region assigned to your NVIDIA device is invalid:
                 NVRM: BAR1 is 0M @ 0x0 (PCI:0000:18:00.0)
  findings: [module-load-refused]
  says: [Above 4G]
  never: [reseat]
- name: No other driver gives it one
  node: converged
  settings: {provision_driver_version: "595.91.07"}
  collected: *no-range
  findings: [module-load-refused]
- name: A GPU that another driver holds is not lost
  node: converged
  collected: {gpus: ["20b0 nvidia", "20b0 nvidiafb"], smi: {gpus: [0]}}
  findings: [module-load-refused]
  says: ["nvidiafb holds the GPU at 0000:18:00.0"]
  never: [reseat]
- name: Nobody can reseat the GPU of a virtual machine
  node: converged
  collected: {smi: {gpus: [0]}, fabric: {virtualization: {stdout: "amazon\n"}}}
  findings: [gpu-missing]
  says: [Stop the virtual machine]
  never: [reseat]

- name: Libraries that lag behind the module on disk are brought up to it
  node: converged
  collected: &lagging
    loaded: 595.91.07 open
    built: {6.12.10-amd64: 595.91.07 open}
    packages: {nvidia-kernel-open-dkms: 595.91.07-1}
    paths: {/var/lib/dkms/nvidia/595.71.05/source: null, /var/lib/dkms/nvidia/595.91.07/source: 100}
    smi: &mismatch {status: 18, stdout: "Failed to initialize NVML: Driver/library version mismatch"}
  wanted: 595.91.07
  faults: [driver-library-mismatch]
  says: [driver-install]
  never: [Reboot, Reload the, module-not-built]
- name: Where the libraries' version is wanted, its module is installed before the reload
  node: converged
  settings: {provision_driver_version: 595.71.05}
  collected: *lagging
  faults: [driver-library-mismatch]
  says: [nvidia-kernel-open-dkms=595.71.05-1, Reload the]
- name: No reboot is advised that would load the same module again
  node: converged
  settings: *unmanaged
  collected: *lagging
  findings: [driver-library-mismatch]
  says: [Install the libraries of driver 595.91.07]
  never: [Reboot the]
- name: That holds while the module is not loaded too
  node: converged
  settings: *unmanaged
  collected: {<<: *lagging, loaded: null, smi: null}
  findings: [driver-library-mismatch]
  never: [modprobe]
- name: A reboot is advised where it loads the libraries' module
  node: converged
  settings: *unmanaged
  collected: {loaded: 595.58.03 open, smi: *mismatch}
  findings: [driver-library-mismatch]
  says: [Reboot the node]
  never: [--reboot]

- name: An alias that turns the module off is named, and no load is planned
  node: converged
  collected:
    loaded: null
    smi: null
    module_rules: &off
      - [/usr/lib/modprobe.d/blacklist-nvidia.conf, blacklist nvidia]
      - [/usr/lib/modprobe.d/blacklist-nvidia.conf, alias nvidia off]
  findings: [module-disabled]
  changes: []
  says: ["`alias nvidia off` in /usr/lib/modprobe.d/blacklist-nvidia.conf"]
  quiet: [driver-not-loaded]
- name: It is named before a driver is installed for nothing
  collected: {module_rules: *off}
  findings: [module-disabled]
- name: It is named under a driver that is managed elsewhere
  node: converged
  settings: *unmanaged
  collected: {loaded: null, smi: null, module_rules: *off}
  findings: [module-disabled]
- name: A loaded module that would not come back is a warning
  node: converged
  collected: {module_rules: *off}
  state: ok
  findings: [module-disabled]
- name: It is not unloaded for an upgrade
  node: converged
  settings: {provision_upgrade: true}
  collected: {module_rules: *off}
  state: blocked
  findings: [module-disabled]
- name: An install command that loads nothing keeps nvidia-uvm out
  node: converged
  collected:
    paths: {/dev/nvidia-uvm: null}
    module_rules: [[/etc/modprobe.d/cis.conf, install nvidia-uvm /bin/false]]
  state: blocked
  findings: [module-disabled]
- name: The kernel's own blacklist keeps it out
  node: converged
  collected: {loaded: null, smi: null, module_rules: [[/proc/cmdline, "module_blacklist=nouveau,nvidia"]]}
  findings: [module-disabled]
  says: [the kernel's command line]
- name: A kernel that takes no more modules is named
  node: converged
  collected: {loaded: null, smi: null, files: {/proc/sys/kernel/modules_disabled: "1"}}
  findings: [module-disabled]
  says: [kernel.modules_disabled]
- name: Debian's renaming, a mere blacklist, the display's modules and a reload's own bar stop nothing
  node: converged
  collected:
    loaded: null
    smi: null
    module_rules:
      - [/etc/modprobe.d/nvidia.conf, install nvidia modprobe ...]
      - [/etc/modprobe.d/nvidia.conf, alias nvidia-uvm nvidia-current-uvm]
      - [/etc/modprobe.d/site.conf, blacklist nvidia]
      - [/etc/modprobe.d/site.conf, alias nvidia-drm off]
      - [/run/modprobe.d/00-provision-reload.conf, install nvidia /bin/false]
      - [/proc/cmdline, module_blacklist=nvidiafb]
  faults: [driver-not-loaded]
  changes: [driver-load]

- name: A web page in place of an apt list is the cause, not the driver that is not offered
  apt: &web-page
    nvidia: {nvidia-kernel-open-dkms: []}
    update: |
      E: Type '<!doctype' is not known on line 1 in source list /etc/apt/sources.list.d/nvidia-docker.list
      E: The list of sources could not be read.
  findings: [repo-list-invalid]
  says: [/etc/apt/sources.list.d/nvidia-docker.list]
  never: [not offered, provision_driver_version]
- name: A node that needs no package still gets no updates with it
  node: converged
  collected:
    files: &saved-page {/etc/apt/sources.list.d/nvidia-docker.list: "<!doctype html>\n<html>\n"}
  state: ok
  findings: [repo-list-invalid]
- name: Nor is it a conflict of packages
  node: converged
  collected: {packages: {build-essential: null}, files: *saved-page}
  apt: {<<: *web-page, fails: unreadable}
  findings: [repo-list-invalid]
- name: A mirror that does not answer is the cause where nothing at all is offered
  settings: {provision_driver_source: distro, provision_engine: none}
  apt:
    distro: {nvidia-kernel-dkms: [], nvidia-open-kernel-dkms: [], linux-headers-6.12.10-amd64: [], linux-headers-amd64: []}
    nvidia: {nvidia-kernel-dkms: []}
    update: "W: Failed to fetch http://mirror.example/debian/dists/trixie/InRelease  Could not connect"
  findings: [driver-end-of-life, kernel-updates-lack-headers, repo-unreachable]
  says: [route to mirror.example]
  never: [not offered]

- name: A repository that cannot be reached hides no fault
  node: converged
  settings: &upgrade {provision_upgrade: true}
  collected: {built: {6.12.10-amd64: null}, loaded: null, smi: null}
  apt: &down {key: {status: 100, stderr: "E: Failed to fetch. Connection timed out"}}
  state: blocked
  findings: [repo-unreachable, repo-unreachable]
  faults: [module-not-built]
  says: ["Resolve repo-unreachable first"]
- name: Nor a module that is only not loaded
  node: converged
  settings: *upgrade
  collected: {loaded: null, smi: null}
  apt: *down
  findings: [repo-unreachable, repo-unreachable]
  faults: [driver-not-loaded]
- name: Nor a mismatch, nor what is wrong with the containers
  node: converged
  settings: *upgrade
  collected: {loaded: 595.58.03 open, smi: *mismatch, docker: {info: {Runtimes: [runc]}, config: {runtimes: []}}}
  apt: *down
  findings: [repo-unreachable, repo-unreachable]
  faults: [driver-library-mismatch]
  says: [runtime-not-registered]
  never: ["Run provision: it"]

- name: The plan says that it deletes a dead DKMS folder
  node: converged
  collected: {built: {6.12.10-amd64: null}, loaded: null, smi: null, paths: {/var/lib/dkms/nvidia/550.54.15: 100}}
  changes: [driver-dkms-cleanup, driver-build, driver-load]
  says: [Delete /var/lib/dkms/nvidia/550.54.15]

- name: A fan that cannot be read is a warning
  node: converged
  collected: {smi: {only: {1: <fan_speed>Unknown Error</fan_speed>}}}
  state: ok
  findings: [gpu-sensor-error]
  says: ["0000:18:00.0", "fan_speed: Unknown Error"]
- name: Sensors that fail after Xid 79 are a lost GPU
  node: converged
  collected:
    smi: {only: {1: <fan_speed>Unknown Error</fan_speed>}}
    health: {kernel_log: {stdout: "[ 9.1] NVRM: Xid (PCI:0000:18:00): 79, GPU has fallen off the bus.\n"}}
  findings: [gpu-missing]
- name: A GPU that asks for a reboot is not told to be reset
  node: converged
  collected: {smi: {only: {0: <gpu_recovery_action>Reboot</gpu_recovery_action>}}}
  findings: [gpu-error-state]
  never: [gpu-reset]

- name: A fatal SXid blocks the node
  node: hgx
  collected:
    health:
      kernel_log:
        stdout: &fatal |
          [ 90.1] nvidia-nvswitch0: SXid (PCI:0000:1f:00.0): 20034, Fatal, Link 30 LTSSM Fault Up
          [ 90.2] nvidia-nvswitch0: SXid (PCI:0000:1f:00.0): 20034, Severity 1 Engine instance 30 Sub-engine instance 00
  state: blocked
  findings: [nvswitch-sxid]
  says: ["NVSwitch at 0000:1f:00.0", LTSSM Fault Up]
- name: One from before the module was loaded again only warns
  node: hgx
  collected:
    health:
      kernel_log:
        stdout: |
          [ 90.1] nvidia-nvswitch0: SXid (PCI:0000:1f:00.0): 20034, Fatal, Link 30 LTSSM Fault Up
          [ 99.0] nvidia-nvlink: Nvlink Core is being initialized, major device number 234
  findings: [nvswitch-sxid]
- name: An SXid that the switch has got over is no fault
  node: hgx
  collected:
    health:
      kernel_log:
        stdout: "[ 9.1] nvidia-nvswitch3: SXid (PCI:0000:1f:00.0): 22013, Non-fatal, Link 44 Minion Link DLREQ interrupt\n"
  quiet: [nvswitch-sxid]

- name: A .run file's libraries get their own module, not a reload of the other
  node: runfile
  settings:
    provision_driver_source: runfile
    provision_driver_runfile_sha256: "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
  collected: {<<: *lagging, packages: {}}
  faults: [driver-library-mismatch]
  says: [from its .run file]
- name: A guest that lacks a GPU of its board is not told to reseat it
  node: hgx
  collected:
    gpus: ["2330", "2330", "2330", "2330", "2330", "2330", "2330"]
    fabric: {virtualization: {stdout: "kvm\n"}}
  findings: [gpu-missing]
  never: [reseat]
- name: A GPU that a module option excludes is not lost
  node: converged
  collected: &excluded
    smi: {gpus: [0]}
    files: {/proc/driver/nvidia/params: "GpuBlacklist: \"\"\nExcludedGpus: \"GPU-5e1f\"\n"}
    module: {options: [[/etc/modprobe.d/site.conf, NVreg_ExcludedGpus=GPU-5e1f]]}
  findings: [gpu-excluded]
  says: ["GPU at 0000:18:00.0", NVreg_ExcludedGpus, /etc/modprobe.d/site.conf]
  never: [reseat]
- name: One excluded GPU does not explain two that are missing
  node: converged
  collected: {<<: *excluded, smi: *none}
  findings: [gpu-missing]
  quiet: [gpu-excluded]
- name: Nor one that the driver has tried to start
  node: converged
  collected:
    <<: *excluded
    health: {kernel_log: {stdout: "[ 5.3] NVRM: GPU 0000:18:00.0: RmInitAdapter failed! (0x62:0x25:2535)"}}
  findings: [gpu-missing]
