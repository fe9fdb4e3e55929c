"""CloudStack's ledger."""
