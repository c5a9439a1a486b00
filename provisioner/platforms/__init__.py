"""The cluster software that uses a node's GPUs, a package each. See `planning.platforms`."""
