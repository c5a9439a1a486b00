"""Nodes that pose as Rocky Linux, and the rpm repositories that they use."""
