"""Joins the facts of every source by host and device."""
