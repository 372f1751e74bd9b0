"""Shrinks the graph that a vertex program fails on."""
