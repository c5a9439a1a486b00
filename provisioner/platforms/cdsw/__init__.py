"""Cloudera Data Science Workbench."""
