"""Drain a node before its change, and resume it afterwards. Each platform has its own drainer."""
