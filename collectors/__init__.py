"""Reads each source and turns its dialect into facts. Nothing here writes to a source."""
