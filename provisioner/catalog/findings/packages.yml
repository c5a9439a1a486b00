---
title: Packages and repositories
entries:
  repo-unreachable:
    sees: >-
      `Could not connect`, `Certificate verification failed`, `404`, `407`
    cause: >-
      The node cannot fetch a repository, its key or the `.run` file, or the download has stalled:
      less than 64 KiB has arrived in 90 seconds.
    action: Blocks the node.
    fix: >-
      Check the route; set `provision_proxy`, `provision_proxy_login` or `provision_ca_certificate`;
      or point the URL at a mirror.
  proxy-missing:
    sees: Downloads or pulls time out
    cause: >-
      apt, dnf and each container engine have a proxy setting of their own, and one of them lacks
      it.
    action: >-
      Sets them all from `provision_proxy`. Without that setting, names the proxy that other
      programs on the node use.
    fix: Set `provision_proxy`, and `provision_no_proxy` for your own mirrors.
  repo-key-mismatch:
    cause: The key file, or on RHEL the package at `provision_epel_url`, holds another key than the expected one.
    action: Blocks the node, and trusts nothing.
    fix: If the repository's owner confirms the key, put its fingerprint in the setting.
  repo-key-rotated:
    sees: >-
      `NO_PUBKEY A4B469963BF863CC`
    cause: The node's own entry for NVIDIA's repository trusts only an old key, such as 7fa2af80.
    action: >-
      Fetches the current key, checks its fingerprint and adds it. Blocks the node if only apt's
      complaint shows the fault.
    fix: >-
      Remove the node's own entry: provision then adds one with the right key.
  repo-signed-by-conflict:
    sees: >-
      `Conflicting values set for option Signed-By`
    cause: >-
      A repository is listed twice, with different keys, and apt then reads no source at all.
    action: >-
      Uses an entry that is there, and removes its own if the site adds another. Two of the site's
      block a node that needs packages.
    fix: Remove one of the two entries.
  repo-list-invalid:
    sees: >-
      `Type '<!doctype' is not known on line 1 in source list`
    cause: One of apt's lists is malformed, often a web page that a download saved there.
    action: Names the file, and blocks the node if it needs packages.
    fix: Correct or delete that file.
  package-manager-busy:
    sees: >-
      `Could not get lock /var/lib/dpkg/lock-frontend`, `dpkg was interrupted`
    cause: >-
      Another program, such as unattended-upgrades, is at work, or an earlier one was killed.
    action: >-
      Waits up to `provision_package_lock_timeout`, then names the lock's owner. Finishes an
      interrupted transaction if it was its own, or if only packages that it installs are half done.
    fix: Let that program finish, or run `dpkg --configure -a`.
  package-conflict:
    sees: >-
      `unmet dependencies`, `nothing provides`
    cause: apt or dnf refuses the transaction, or would remove other software for it.
    action: Blocks the node, with the package manager's reason.
    fix: Check the node's repositories, holds, pins and locks.
  epel-unavailable:
    cause: >-
      On EL, DKMS comes from EPEL, and the package that adds EPEL is unavailable or is not signed.
    action: Blocks the node.
    fix: Add a repository that has `dkms`, or on RHEL set `provision_epel_url`.
  version-locks-ignored:
    cause: >-
      dnf's versionlock plugin reads another list, or is turned off while the list has locks of the
      site's own. Neither the driver nor the kernel could be held.
    action: Blocks the node. A plugin that is merely off is turned on.
    fix: Correct `/etc/dnf/plugins/versionlock.conf`.
  disk-full:
    sees: >-
      `No space left on device`
    cause: >-
      `/boot`, `/usr` or `/var` lacks room for the downloads, the build or a new initramfs.
    action: Blocks the node, with the shortfall. Only warns if nothing is due on that disk.
    fix: Free that much. In `/boot`, remove old kernels.
  step-in-progress:
    cause: >-
      A step such as a package transaction is still running on the node, from a run that was killed
      or lost its connection.
    action: >-
      Waits for it, then surveys the node again: a run up to `provision_package_lock_timeout`, a
      plan up to `provision_survey_timeout`. After that it blocks the node.
    fix: Let it finish. `systemctl status 'provision-run-*'` on the node shows its processes.
  download-shared:
    cause: Several nodes of one network need the same packages.
    action: >-
      One of them downloads each file, and the others take it from there and check it. A node that
      cannot reach the others, or is faster by itself, downloads for itself.
    fix: None is needed. Set `provision_share_downloads` to false to turn it off.
