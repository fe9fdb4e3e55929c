"""Saved kubectl output."""
