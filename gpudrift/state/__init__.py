"""What outlives a run: history, silences and captures."""
