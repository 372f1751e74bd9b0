"""Shrinks the lines that a job fails on."""
