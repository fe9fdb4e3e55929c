"""Slurm's ledger."""
