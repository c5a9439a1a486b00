"""The command's side of Ansible: read the input, make the call, follow its events."""
