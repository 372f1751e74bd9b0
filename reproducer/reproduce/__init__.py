"""Decides what a generated test runs and asserts. `writing` lays it out."""
