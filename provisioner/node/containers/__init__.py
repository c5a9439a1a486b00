"""Scripts that survey a node's container engines, and run containers in them."""
