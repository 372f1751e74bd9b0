"""Lowers compute() to a Numba kernel."""
