"""Determined, the deep learning platform."""
