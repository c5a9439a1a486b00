"""Restore points, and the plan that rolls a node back to one."""
