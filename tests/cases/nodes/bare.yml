---
# Debian 13 as installed, with two A100s that nouveau holds.
os: {ID: debian, VERSION_ID: "13", VERSION_CODENAME: trixie, PRETTY_NAME: Debian 13}
machine: x86_64
gpus: ["20b0", "20b0"]
files:
  /proc/sys/kernel/osrelease: 6.12.10-amd64
  /proc/sys/kernel/random/boot_id: 5d1c1b0e-0000-4000-8000-000000000001
  /etc/apt/sources.list: deb http://mirror.example/debian trixie main
  /etc/cdsw/config/cdsw.conf: NVIDIA_GPU_ENABLE=false
paths:
  /boot/vmlinuz-6.12.10-amd64: 100
  /boot/initrd.img-6.12.10-amd64: 100
  /sys/module/nouveau/initstate: 100
programs: {update-initramfs: true}
packages:
  ca-certificates: "20250419"
  linux-image-6.12.10-amd64: 6.12.10-1
  linux-image-amd64: 6.12.10-1
