"""Runs on a Dask cluster."""

import importlib.util

from graft.runtime.errors import GraftError

if importlib.util.find_spec("distributed") is None:
    raise GraftError("A cluster needs Dask. Install it: pip install distributed")
