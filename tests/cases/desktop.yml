---
- name: A desktop on nouveau blocks the node
  collected: &workstation
    gpus: [20b0 nouveau]
    displays:
      - &card {address: "0000:17:00.0", connectors: [disconnected, connected], boot_vga: true, users: [gnome-shell]}
  state: blocked
  findings: [desktop-on-gpu]
  says: ["A desktop (gnome-shell) runs on the NVIDIA card at 0000:17:00.0", "provision_replace_desktop: true"]

- name: The setting says that it is meant
  collected: *workstation
  settings: {provision_replace_desktop: true}
  state: pending

- name: A compositor of any name is known by logind's hold on the card
  collected: {<<: *workstation, displays: [{<<: *card, users: [niri, systemd-logind]}]}
  findings: [desktop-on-gpu]

- name: A text console on nouveau is no desktop
  collected: {<<: *workstation, displays: [{<<: *card, users: []}]}
  state: pending

- name: A desktop on the BMC's VGA opens the NVIDIA card too, which has no monitor
  collected: {<<: *workstation, displays: [{<<: *card, connectors: [disconnected]}]}
  state: pending

- name: A desktop on NVIDIA's whole driver is adopted
  node: adopted
  collected: &whole
    gpus: [20b0 nvidia, 20b0 nvidia]
    displays: [{<<: *card, connectors: [], users: [Xorg]}]
    packages: {xserver-xorg-video-nvidia: 595.71.05-1}
  state: pending

- name: Another source would take its graphics away
  node: adopted
  collected: *whole
  settings: {provision_driver_source: distro}
  findings: [driver-end-of-life, desktop-on-gpu]
  says: [Without xserver-xorg-video-nvidia]
