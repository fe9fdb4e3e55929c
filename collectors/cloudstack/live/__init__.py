"""Connections to the database and the management API."""
