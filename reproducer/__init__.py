"""Turns a failure into an answer."""
