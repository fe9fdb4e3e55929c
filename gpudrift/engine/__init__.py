"""Wires a run together: configuration, reading, joining and checking."""
