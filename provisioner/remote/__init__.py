"""The remote commands doctor, exec and logs, which need no playbook and no Python on a node."""
