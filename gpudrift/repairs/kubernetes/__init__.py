"""Repairs through the Kubernetes API."""
