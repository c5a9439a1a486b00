---
# No setting is required. docs/settings.md lists them all.

# Log in as root, or as a user with sudo (add -K if sudo wants a password).
ansible_user: root

# A branch, or an exact version in quotes. By default an installed driver stays as it is.
# provision_driver_version: 580

# Cluster software to configure.
# provision_platforms: [cdsw]

# For nodes that reach only the site's mirrors.
# provision_driver_repo_url: https://mirror.example/cuda/{dist}/{arch}
# provision_toolkit_repo_url: https://mirror.example/libnvidia-container/stable/deb/{arch}
# provision_toolkit_repo_key_url: https://mirror.example/libnvidia-container/gpgkey
# provision_test_image: registry.example/ubuntu:24.04
