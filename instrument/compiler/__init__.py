"""Lowers compute() to a kernel of machine code."""
