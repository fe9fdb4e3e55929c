"""Repairs of CloudStack's gpu_device rows."""
