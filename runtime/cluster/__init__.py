"""Runs on a Dask cluster. Only `connecting` may be imported without Dask."""
