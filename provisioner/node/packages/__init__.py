"""What runs apt and dnf on a node, and reads their state."""
