"""Decides what is captured and where it goes."""
