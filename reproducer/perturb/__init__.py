"""Finds results that depend on what a real engine does not promise."""
