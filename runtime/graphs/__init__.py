"""Graphs: their arrays, readers, writers and generators."""
