"""Kubernetes and OpenShift."""
