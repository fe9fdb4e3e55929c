"""Plans, and the one executor that writes to a source."""
