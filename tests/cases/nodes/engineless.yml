---
# A converged node with its Docker taken away.
like: converged
programs: {dockerd: null, containerd: null, runc: true}
packages: {docker.io: null}
units: {docker.service: null}
docker: {running: false, info: null, config: {runtimes: null, cdi: null}}
