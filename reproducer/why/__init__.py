"""Explains a value by the messages that led to it."""
