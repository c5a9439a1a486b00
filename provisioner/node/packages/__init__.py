"""Scripts that run a node's package manager, and read its state."""
