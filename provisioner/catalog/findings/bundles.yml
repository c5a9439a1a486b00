---
title: Bundles
entries:
  bundle-incomplete:
    sees: >-
      `none of the providers can be installed`
    cause: >-
      The bundle was made for another OS, kernel or version, or lacks a dependency that the node
      needs. A `file:` repository that was filled by hand can lack one too.
    action: Blocks the node, with the gaps that the package manager names.
    fix: >-
      Make an update with the commands that the finding gives. If the bundle is itself an update,
      give the bundle that it follows as well.
  bundle-damaged:
    cause: The bundle's file was changed, moved or unplugged after it had passed its checks.
    action: Stops the node. A file whose checksum is wrong on arrival is deleted, and never used.
    fix: Run `provision bundle verify`, then provision again.
  bundle-signature-refused:
    cause: >-
      A package in the bundle is not as its vendor signed it, or is signed with a key that the node
      does not trust and no setting pins, such as one given to `bundle create --key`. A wrong clock
      or a key that has expired looks the same, and so does a node with neither gpgv nor sqv.
    action: Blocks the node before it is drained, and removes what it had received.
    fix: >-
      Put a key of your own in provision_bundle_key_fingerprint. Otherwise make the bundle again,
      with an empty cache.
  bundle-signatures-absent:
    cause: The bundle is of format 1, which carries no vendor's key or signed index.
    action: Installs from it if you trust its key or digest. An altered rpm is still refused.
    fix: Make the bundle again with this release.
  bundle-not-received:
    cause: The node cannot write to /var/cache/provision-bundle.
    action: Stops the node, and removes what it had received.
    fix: Make room there, or mount /var/cache for writing.
