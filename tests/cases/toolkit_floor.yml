---
- name: An adopted toolkit that lets a container escape is moved up
  node: adopted
  collected: &vulnerable
    packages:
      libnvidia-container-tools: &old 1.16.1-1
      libnvidia-container1: *old
      nvidia-container-toolkit: *old
      nvidia-container-toolkit-base: *old
  repairs: [toolkit-vulnerable]
  says: [nvidia-container-toolkit=1.20.0-1, "Pin: version 1.20.0-1"]
  never: ["Pin: version 1.16.1"]

- name: So is one below the floor that was pinned before
  node: converged
  collected:
    packages:
      libnvidia-container-tools: &outdated 1.18.2-1
      libnvidia-container1: *outdated
      nvidia-container-toolkit: *outdated
      nvidia-container-toolkit-base: *outdated
  changes: [repositories, toolkit-install]
  repairs: [toolkit-outdated]

- name: One at the floor stays
  node: converged
  state: ok
  quiet: [toolkit-outdated, toolkit-vulnerable]

- name: Where the mirror has nothing newer, it loses its pin
  node: converged
  collected: *vulnerable
  apt: &stale
    nvidia:
      libnvidia-container-tools: [*old]
      libnvidia-container1: [*old]
      nvidia-container-toolkit: [*old]
      nvidia-container-toolkit-base: [*old]
  changes: [toolkit-unpin]
  findings: [toolkit-vulnerable]
  says: [lack 1.19.1 and later]

- name: One that the settings name stays, and is not pinned
  node: adopted
  collected: *vulnerable
  settings: {provision_toolkit_version: 1.16.1}
  findings: [toolkit-vulnerable]
  never: [toolkit-pin, toolkit-install]

- name: No node is given it
  apt: *stale
  state: blocked
  findings: [toolkit-vulnerable]

- name: A safe one below the floor is installed on request, and not pinned
  settings: {provision_toolkit_version: 1.18.2}
  apt:
    nvidia:
      libnvidia-container-tools: [*outdated]
      libnvidia-container1: [*outdated]
      nvidia-container-toolkit: [*outdated]
      nvidia-container-toolkit-base: [*outdated]
  findings: [toolkit-outdated]
  says: [nvidia-container-toolkit=1.18.2-1]
  never: [00-provision-toolkit.pref]
