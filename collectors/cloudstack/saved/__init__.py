"""Saved output of the mysql client, CloudMonkey and the management server."""
