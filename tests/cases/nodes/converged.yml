---
like: adopted
# provision's own files, as it writes them for this driver.
own_files: 595.71.05-1
paths:
  /etc/modprobe.d/provision-blacklist.conf: 200
  /boot/initrd.img-6.12.10-amd64: 300
units:
  provision-nvidia-devices.service: active enabled
