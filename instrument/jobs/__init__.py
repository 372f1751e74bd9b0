"""Launches a MapReduce job."""
