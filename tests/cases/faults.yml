---
- name: A node that has booted into a kernel with no module is not merely pending
  node: converged
  collected: &unbuilt {built: {6.12.10-amd64: null}, loaded: null, smi: null}
  state: failed
  faults: [module-not-built]
  changes: [driver-build, driver-load]

- name: apply still repairs it
  node: converged
  collected: *unbuilt
  mode: apply
  roles: [driver, activate, verify]

- name: A module that is built but not loaded serves nothing either
  node: converged
  collected: {loaded: null, smi: null}
  state: failed
  faults: [driver-not-loaded]

- name: A kernel that is yet to be booted may lack its module
  node: converged
  collected:
    paths: {/boot/vmlinuz-6.12.20-amd64: 100, /lib/modules/6.12.20-amd64/build/include: 100}
  state: pending
  faults: []

- name: A bare node has no driver to be broken
  state: pending
  faults: []

- name: A node that only waits for its reboot is neither broken nor unverified
  node: converged
  collected:
    loaded: null
    smi: null
    paths: {/sys/module/nouveau/initstate: 100}
    journal: {verification: &changed {format: 1, errors: []}}
  state: reboot-needed
  faults: []

- name: A change that was never verified is not ok
  node: converged
  collected: {journal: {verification: *changed}}
  state: failed
  faults: [verification-unfinished]
  changes: []

- name: A step that is still going on says all that there is to say
  node: converged
  collected:
    journal: {verification: *changed, run: {format: 1, title: Install, running: true}}
  findings: [step-in-progress]
  faults: []

- name: An entry that is damaged is not ok either
  node: converged
  collected: {journal: {verification: {}}}
  state: failed
  faults: [verification-unfinished]

- name: A node without a GPU is verified too, or it would stay so
  node: cpu
  collected: {journal: {verification: *changed}}
  mode: apply
  roles: [verify]
  faults: [verification-unfinished]

- name: A failed verification is remembered
  node: converged
  collected:
    journal:
      verification:
        format: 1
        errors:
          - code: gpu-computes-wrongly
            severity: error
            message: The result of the GPU at 0000:18:00.0 is wrong.
            fix: Replace it.
  state: failed
  faults: [verification-failed]
  says: [gpu-computes-wrongly, "0000:18:00.0", "`provision verify` while its GPUs are idle"]
