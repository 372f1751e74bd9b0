"""Runs programs. It holds no debugging policy."""
