---
# Rocky Linux 9 as installed, with two A100s that nouveau holds.
os: {ID: rocky, VERSION_ID: "9.5", PRETTY_NAME: Rocky Linux 9.5}
machine: x86_64
gpus: ["20b0", "20b0"]
files:
  /proc/sys/kernel/osrelease: 5.14.0-503.1.1.el9_5.x86_64
  /proc/sys/kernel/random/boot_id: 5d1c1b0e-0000-4000-8000-000000000002
paths:
  /boot/vmlinuz-0-rescue-5d1c1b0e: 100
  /boot/vmlinuz-5.14.0-503.1.1.el9_5.x86_64: 100
  /boot/initramfs-5.14.0-503.1.1.el9_5.x86_64.img: 100
  /sys/module/nouveau/initstate: 100
programs: {dracut: true}
packages:
  ca-certificates: 2024.2.69-91.el9
  "kernel:x86_64": 5.14.0-503.1.1.el9_5
  "kernel-core:x86_64": 5.14.0-503.1.1.el9_5
site:
  python_version: [3, 9]
  dnf_files:
    /etc/yum.repos.d/rocky.repo: |
      [baseos]
      baseurl=http://mirror.example/rocky/$releasever/BaseOS/$basearch/os/
      [appstream]
      baseurl=http://mirror.example/rocky/$releasever/AppStream/$basearch/os/
      [crb]
      baseurl=http://mirror.example/rocky/$releasever/CRB/$basearch/os/
      enabled=0
