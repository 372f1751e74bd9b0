"""Shrinks a failing input."""
