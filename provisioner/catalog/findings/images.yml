---
title: Images from a bundle
entries:
  image-not-loaded:
    cause: The engine refused an image from the bundle, for example because its disk is full.
    action: Fails the node, and quotes the engine. Images that were already loaded stay.
    fix: Correct what the engine names, and run again.
  image-loader-missing:
    cause: CRI-O has no way to load an image, and the node has neither Podman nor skopeo to do it.
    action: Blocks the node.
    fix: Install one of them on the node.
  image-unchecked:
    cause: >-
      The bundle lacks an image, and the survey does not show whether the engine has it: the engine
      was down, or the survey was saved without a bundle.
    action: Warns. A run fails the node at its end if the image is not there.
    fix: If the engine lacks the image, make a bundle that has it.
