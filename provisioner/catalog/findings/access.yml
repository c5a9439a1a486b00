---
title: Reaching the node
entries:
  node-unreachable:
    sees: >-
      `Could not resolve hostname`, `No route to host`, `Connection refused`
    cause: The name does not resolve, the node is down, or nothing listens on its SSH port.
    action: Leaves the node `unreachable`.
    fix: >-
      Check the inventory's address and port. `provision doctor` shows which step of the connection
      fails.
  node-silent:
    cause: The login or a script on the node took longer than `provision_survey_timeout` allows.
    action: Leaves the node `unreachable`.
    fix: Check that a login is quick, or raise the setting.
  host-key-unknown:
    sees: >-
      `Host key verification failed`
    cause: The node's SSH host key is in no `known_hosts` file that ssh reads.
    action: Leaves the node `unreachable`. It never accepts a key for you.
    fix: >-
      `provision doctor` shows the fingerprint. If it is the node's, record it with
      `provision doctor --accept-host-keys`.
  host-key-changed:
    sees: >-
      `REMOTE HOST IDENTIFICATION HAS CHANGED`
    cause: The node was reinstalled, or something else answers at its address.
    action: Leaves the node `unreachable`.
    fix: >-
      After a reinstall, remove the old key with the `ssh-keygen -R` that `provision doctor` shows,
      and record the new one with `--accept-host-keys`.
  ssh-login-refused:
    sees: >-
      `Permission denied (publickey)`
    cause: The user, key or password is wrong.
    action: Leaves the node `unreachable`.
    fix: Give the right ones with `-u`, `--private-key` or `-k`.
  sudo-refused:
    sees: >-
      `a password is required`, `is not in the sudoers file`
    cause: sudo wants a password or a terminal, or does not allow the user.
    action: Leaves the node `unreachable`.
    fix: Use `-K`, or log in as root.
  not-root:
    cause: The login user is not root, and `ansible_become` is off or sudo is missing.
    action: Blocks the node.
    fix: Log in as root, or allow sudo.
  python-missing:
    cause: The node has no Python 3, or `ansible_python_interpreter` names one that is not there.
    action: Blocks the node.
    fix: Install python3, or correct that variable.
  python-too-old:
    sees: >-
      `future feature annotations is not defined`
    cause: >-
      The survey runs on Python 3.6, but Ansible's modules need 3.9. EL 8 has only 3.6 at first.
    action: >-
      Uses a newer `/usr/bin/python3.N` if there is one. On EL it otherwise installs python3.12
      before the first change; elsewhere it blocks a node that needs changes.
    fix: Install Python 3.9 or newer beside the old one.
  remote-shell-unfit:
    sees: >-
      `Received message too long`, or `Permission denied` for a file in `/tmp`
    cause: >-
      The login shell prints text, which breaks sftp, or a temporary folder is mounted `noexec`.
    action: >-
      Blocks a change only if a line of that text starts with `{`. Otherwise it carries on, since it
      uses no sftp and runs nothing from a `noexec` folder.
    fix: Have the shell print only on a terminal. That helps other tools too.
  survey-unreadable:
    cause: The node's answer was truncated, or a file or command output in it could not be parsed.
    action: Fails the node.
    fix: Run again with `-vvv` to see all that the node printed.
  job-sliced:
    cause: >-
      AWX runs the job in slices, and the node's change replaces its driver, needs a batch or
      configures a cluster. A workflow that has its job template's name looks the same.
    action: Blocks the node.
    fix: Set the template's job slicing to 1, or rename the workflow.
  run-incomplete:
    cause: Ansible itself ended before the node was done.
    action: Leaves the node `failed`.
    fix: Read the end of the log, and run the same command again.
  interrupted:
    cause: Ctrl-C or SIGTERM ended the run.
    action: >-
      Lets running steps finish. A partly changed node ends `failed`, and one whose batch had not
      started `skipped`.
    fix: Run the same command again.
