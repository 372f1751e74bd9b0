"""Launches vertex programs and jobs on a Dask cluster."""
