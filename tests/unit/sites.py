"""The paths of an operator's folder in the `site` fixture."""

HOSTS = "all:\n  hosts:\n    gpu01.example:\n    gpu02.example:\n"
PROD = "inventory/prod/hosts.yml"
VARS = "inventory/prod/group_vars/all.yml"
