---
# An HGX H100 whose fabric manager someone else set up.
like: converged
gpus: ["2330", "2330", "2330", "2330", "2330", "2330", "2330", "2330"]
devices: ["22a3 0680", "22a3 0680", "22a3 0680", "22a3 0680"]
smi: {extra: <fabric><state>Completed</state><status>Success</status></fabric>}
packages: {nvidia-fabricmanager: 595.71.05-1, libnvidia-nscq: 595.71.05-1}
units: {nvidia-fabricmanager.service: active enabled}
fabric: {virtualization: {status: 1, stdout: "none\n"}}
