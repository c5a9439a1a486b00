---
podman: {stage: converged, vars: {provision_engine: podman}}
containerd: {stage: converged, vars: {provision_engine: containerd}}
