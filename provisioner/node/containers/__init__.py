"""What looks at a node's container engines, and runs containers in them."""
