"""The GPU ledgers kept in Kubernetes objects."""
