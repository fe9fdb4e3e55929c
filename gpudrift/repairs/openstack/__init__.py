"""Repairs in Nova and Placement."""
