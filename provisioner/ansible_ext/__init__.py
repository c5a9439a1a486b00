"""The bases of the action plugins, and every use of Ansible's private API."""
