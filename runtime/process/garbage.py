"""Keeps the garbage collector out of Graft's own bulk work."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_RELAXED = 20_000  # new containers between two collections, where Python waits for 700


@contextmanager
def collector_paused() -> Iterator[None]:
    """While many lasting objects are made, it would walk them all again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def collector_relaxed() -> Iterator[None]:
    """For the user's calls, whose cycles must still be collected, but less often."""
    threshold = gc.get_threshold()[0]
    if 0 < threshold < _RELAXED:
        gc.set_threshold(_RELAXED)
    try:
        yield
    finally:
        if threshold != _RELAXED == gc.get_threshold()[0]:
            gc.set_threshold(threshold)
