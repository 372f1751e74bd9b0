"""The folder that holds what Graft can make again: rewritten source and machine code."""

import os
from pathlib import Path


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("GRAFT_CACHE_DIR") or Path(caches, "graft"))
