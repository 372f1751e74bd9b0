"""Replay, tests and perturbing for MapReduce jobs."""
