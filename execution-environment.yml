---
# An image for AWX, with provision as the collection gpu.provision. See docs/awx.md.
version: 3

images:
  base_image:
    name: docker.io/rockylinux/rockylinux:9

dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.19,<2.23
  ansible_runner:
    package_pip: ansible-runner>=2.4,<3
  system:
    - openssh-clients

additional_build_files:
  - {src: pyproject.toml, dest: provision}
  - {src: README.md, dest: provision}
  - {src: meta, dest: provision/meta}
  - {src: playbooks, dest: provision/playbooks}
  - {src: plugins, dest: provision/plugins}
  - {src: provisioner, dest: provision/provisioner}
  - {src: roles, dest: provision/roles}

additional_build_steps:
  append_final:
    # ansible-runner sets the first to False: inside the image only if it is unset, and from outside
    # over the image's value. The second wins over it.
    - ENV ANSIBLE_HOST_KEY_CHECKING=True ANSIBLE_SSH_HOST_KEY_CHECKING=True
    - COPY _build/provision /tmp/provision
    - RUN $PYCMD -m pip install --no-cache-dir /tmp/provision && rm -r /tmp/provision
    - RUN ansible-playbook --syntax-check --inventory localhost, gpu.provision.site
