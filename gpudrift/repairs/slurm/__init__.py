"""Slurm's repairs."""
