"""The stages of a run as Ansible executes them. The action plugins only call these."""
