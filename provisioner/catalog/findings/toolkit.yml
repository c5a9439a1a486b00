---
title: Remote commands (doctor, exec and logs)
entries:
  ssh-unusable:
    sees: >-
      `Bad configuration option`, `Bad owner or permissions on ~/.ssh/config`
    cause: The controller has no OpenSSH client, or ssh refuses its config or its arguments.
    action: Leaves the node `unreachable`, without a connection.
    fix: Install the client, or correct `~/.ssh/config` or `ansible_ssh_common_args`.
  connection-unsupported:
    cause: "`ansible_connection` is neither `ssh` nor `local`."
    action: Leaves the node `unreachable`. `plan` and `apply` can still use such a connection.
    fix: Override it for this command, as in `-e ansible_connection=ssh`.
  jump-host-failed:
    sees: >-
      `Connection closed by UNKNOWN port 65535`
    cause: The jump host or the ProxyCommand is down, refuses the login, or asks a question.
    action: Leaves the nodes behind it `unreachable`.
    fix: >-
      Make a login to the jump host work with no question asked. Its user and key come from
      `~/.ssh/config`, and not from the inventory.
  host-key-recorded:
    cause: "`provision doctor --accept-host-keys` met a host that had no key on record."
    action: Adds the key to the first `UserKnownHostsFile`, and shows its fingerprint.
    fix: Compare the fingerprint with the node's, if you have not yet.
  host-key-not-recorded:
    cause: The `known_hosts` file cannot be written to, or is `/dev/null`.
    action: Leaves the node `unreachable`.
    fix: Make the file writable, or name another with `UserKnownHostsFile`.
  command-timed-out:
    cause: The command of `provision exec` outlasted its deadline.
    action: Ends its process group, shows its output so far, and leaves the node `failed`.
    fix: Raise `--deadline`.
  output-too-large:
    cause: The command of `provision exec` printed more than the limit on one stream.
    action: Ends its process group, shows its output up to the limit, and leaves the node `failed`.
    fix: Send the output to a file on the node, or raise `--max-output`.
  connection-lost:
    cause: The node rebooted, or the network broke, while the command of `provision exec` ran.
    action: Shows the output so far, and leaves the node `failed`.
    fix: See what the command has done before you run it again.
  ssh-key-unusable:
    sees: >-
      `UNPROTECTED PRIVATE KEY FILE`, `no such identity`
    cause: A key that the inventory names is missing or open to other users, or the agent is gone.
    action: "`provision doctor` warns, and tries the other keys."
    fix: Correct the path, run `chmod 600` on the key, or start an agent.
  install-incomplete:
    cause: ansible-playbook or the playbooks are missing from provision's Python environment.
    action: "`provision doctor` stops before any node."
    fix: Install provision again, into a new virtual environment.
  ansible-config-ignored:
    cause: Ansible reads no `ansible.cfg` from a folder that everyone can write to.
    action: "`provision doctor` warns."
    fix: Run `chmod o-w .`, or name the file in `ANSIBLE_CONFIG`.
  clock-wrong:
    sees: >-
      `Release file ... is not valid yet`, `certificate is not yet valid`
    cause: >-
      The clocks of the node and the controller differ, or by the node's clock a repository or a
      certificate is dated in the future.
    action: >-
      `provision doctor` warns from 30 seconds, and fails the node from five minutes. A run reports
      it when a download fails because of the date.
    fix: Turn on time synchronisation on the machine that is wrong.
  registry-unreachable:
    cause: The node cannot reach the registry of the test image, or of a platform's image.
    action: >-
      `provision doctor` fails the node. It only warns where the engine may have the image, a
      mirror, a proxy or a certificate authority of its own.
    fix: Set `provision_proxy`, name an image in a registry of your own, or use a bundle.
  logs-incomplete:
    cause: A node's share of time or size ran out, or a command on it hung or failed.
    action: "`provision logs` writes the archive without those files, and exits 1."
    fix: Raise `--deadline` or `--max-size`, or take fewer nodes with `--limit`.
