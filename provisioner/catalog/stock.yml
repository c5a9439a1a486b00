---
# What runs on a server without being anyone's work. All else is work. Shell patterns.

# Services, with all of their processes.
units: >-
  ModemManager NetworkManager* abrt* accounts-daemon acpid alsa-state anacron apport* apt-daily*
  apt-news auditd avahi-daemon bluetooth bolt chrony* colord cups* dbus* dhclient dhcpcd* dm-event
  dnf-automatic* dnf-makecache dpkg-db-backup e2scrub* esm-cache exim4* fail2ban fapolicyd firewalld
  fstrim fwupd* geoclue gnome-remote-desktop gpm gssproxy haveged ifup@* iio-sensor-proxy
  insights-client* ipmi* irqbalance iscsid kdump* kerneloops ksm* libstoragemgmt lldp* lm-sensors
  logrotate low-memory-monitor lvm2-* man-db mcelog mdcheck* mdmon* mlocate* motd-news multipathd
  networkd-dispatcher networking nm-* nscd nslcd ntp* numad oddjobd openntpd packagekit pcscd
  plocate* plymouth* pmcd pmie* pmlogger* polkit postfix* power-profiles-daemon rasdaemon rdma-*
  rhcd rhsm* rng* rsyslog rtkit-daemon sendmail setroubleshootd smart* snapd* snmpd sssd*
  switcheroo-control syslog* sysstat* systemd-* thermald tuned* ua-* ubuntu-advantage* udisks2
  unattended-upgrades unbound-anchor update-notifier* upower usbguard usbmuxd uuidd watchdog whoopsie
  winbind wpa_supplicant* ypbind
  cockpit* hibinit-agent landscape-client snap.canonical-livepatch.* snap.cups.*
  autofs nfs-blkmap nfs-idmapd nfs-mountd nfsdcld rpc-* rpcbind
  amazon-cloudwatch-agent cloud-config cloud-init* ec2-instance-connect* google-guest-* google-osconfig-agent
  hv-* hyperv* open-vm-tools qemu-guest-agent spice-vdagent* vgauth* vmtoolsd waagent walinuxagent
  wsl-pro*
  collectd node-exporter node_exporter prometheus-node-exporter* telegraf zabbix-agent*
  containerd cri-docker crio docker libvirtd lxcfs lxc-monitord lxc-net netavark-* podman* virt*d
  k3s* kubelet munge sackd
  dcgm* gdrdrv ibacm mst nv-* nvidia* nvsm* openibd opensm* provision-* rshim srp_daemon*

# Services that run other people's programs, each of which is judged by its name.
launchers: >-
  amazon-ssm-agent atd cloud-final console-getty container-getty@* cron crond dropbear gdm* getty@*
  google-startup-scripts lightdm rc-local sddm serial-getty@* slurmd snap.amazon-ssm-agent.* ssh
  ssh@* sshd sshd@* tailscaled user@*

# Programs, wherever they run. As /proc shows them: cut to 15 characters.
processes: >-
  (sd-*) init systemd systemd-* udevd dbus-* rsyslogd syslogd chronyd ntpd dhclient
  agetty atd cron crond dropbear login sshd sshd-* sudo su runuser screen SCREEN tmux* mosh-server
  amazon-ssm-agen ssm-agent-worke ssm-session-wor tailscaled gdm* lightdm sddm*
  apt-check check-new-relea release-upgrade landscape-sysin
  ssh-agent gpg-agent dirmngr keyboxd scdaemon gnome-keyring-d pipewire* pulseaudio wireplumber
  mpris-proxy xdg-* provision-share
  containerd crio dockerd docker-proxy aardvark-dns catatonit fuse-overlayfs pasta* rootless* slirp4netns
  munged slurmstepd

# The accounts of login screens.
users: Debian-gdm gdm gdm-greeter* gnome-initial-setup lightdm sddm

# A process of one of these is a guest, whose work cannot be seen.
hypervisors: >-
  VBoxHeadless VirtualBoxVM cloud-hyperviso firecracker kvm lxc-start qemu-kvm qemu-system-*
  systemd-nspawn vmware-vmx

# Servers that are threads of the kernel, and so have no unit's processes.
kernel_servers:
  the NFS server: nfsd
  the Lustre server: ll_ost* mdt mdt_* ll_mgs*
  the SMB server: ksmbd-*
  the iSCSI target: iscsi_np iscsi_trx
  DRBD: drbd_r_* drbd_w_*

# Services, however busy they are. They are also all that a survey can show which has only the names
# of processes.
servers: >-
  beegfs-* ceph-* etcd glusterfsd k8s-dqlite kube-* kubelite mariadbd mmfsd mongod mysqld postgres
  postmaster redis-server slurmctld slurmdbd smbd wekanode
