"""Ways to reach a source under a deadline."""
