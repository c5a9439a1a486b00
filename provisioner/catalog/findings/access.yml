---
title: Reaching the node
entries:
  host-key-unknown:
    sees: "`Host key verification failed`"
    cause: The node's SSH host key is in no `known_hosts` file that ssh reads.
    action: Leaves the node `unreachable`. It never accepts a key for you.
    fix: Log in once with ssh and check the fingerprint, or add the key to `~/.ssh/known_hosts`.
