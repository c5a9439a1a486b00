---
title: DirectML
entries:
  directml-unsupported:
    cause: The node is not WSL 2 on x86_64, the only Linux that DirectML has packages for.
    action: Blocks the node.
    fix: Take `directml` out of its `provision_platforms`.
  directml-user-missing:
    cause: The node has no user of the name in `provision_directml_user`.
    action: Blocks the node.
    fix: Correct the setting.
  directml-folder-unfit:
    cause: The environment's folder is another user's, or holds something else.
    action: Blocks the node, and leaves the folder as it is.
    fix: Move it away, or set `provision_directml_path`.
  directml-python-unsuitable:
    sees: >-
      `No matching distribution found for torch-directml`
    cause: The framework has no wheels for the Python that the node has or can get.
    action: Blocks the node.
    fix: Install an older Python, as with conda, and name it in `provision_directml_python`.
  directml-wheels-missing:
    cause: The run has a bundle, and `provision_directml_wheels` is not set.
    action: Blocks the node.
    fix: Pack the wheels into a tar file, name it, and make the bundle again.
  directml-install-failed:
    cause: venv or pip failed.
    action: Fails the node, and quotes the error. The next run carries on in the same folder.
    fix: Check the index or the file of wheels, the folder's permissions and the free space.
  directml-adapter-missing:
    cause: >-
      DirectML sees no GPU, none with the wanted name, or fewer NVIDIA GPUs than nvidia-smi.
    action: Fails the node. Fewer NVIDIA GPUs is only a warning.
    fix: Correct `provision_directml_adapter`, or update the driver in Windows.
  directml-addition-failed:
    cause: The framework did not import, added on another device, or gave a wrong sum.
    action: Fails the node.
    fix: Update the driver in Windows. Move a damaged environment away, and run provision.
  directml-ready:
    cause: The addition ran on the adapter.
    action: Names the adapter, and the command that activates the environment.
    fix: Run that command to use the environment.
