"""OpenStack's ledger, in Placement and Nova."""
