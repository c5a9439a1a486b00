"""Bright Cluster Manager."""
