"""Turns CloudStack's tables into facts."""
