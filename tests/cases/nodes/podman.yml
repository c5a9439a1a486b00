---
like: engineless
programs: {podman: true}
packages: {podman: 5.4.2+ds1-2}
engines:
  podman: {version: podman version 5.4.2}
