"""Each rank's state at a barrier, in a folder that outlives any one worker."""

from __future__ import annotations

import contextlib
import pickle
import secrets
import time
from typing import Any

import cloudpickle
import numpy as np

from graft.runtime.cluster.connecting import setting
from graft.runtime.cluster.crew import Crew
from graft.runtime.cluster.station import Seat
from graft.runtime.errors import GraftError
from graft.runtime.places import Place

_WORK_PER_CHECKPOINT = 20  # So saving takes at most about 5% of a run.
_MARK = "mark"


class Checkpoints:
    """The client's side. `superstep` is the one that the last whole checkpoint comes before."""

    def __init__(self, crew: Crew) -> None:
        self.folder = f"{crew.cluster.shared.rstrip('/')}/{secrets.token_hex(8)}"
        self.superstep: int | None = None
        self._crew = crew
        self._least_seconds = float(setting("checkpoint-seconds"))
        self._due = time.monotonic() + self._least_seconds
        self._place: Place | None = None

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def take(self, superstep: int) -> None:
        """A run goes on without checkpoints if they cannot be written."""
        started = time.monotonic()
        try:
            if self._place is None:
                self._place = Place(self.folder)
                self._place.write(_MARK, b"")
            problems = self._crew.call(_save, self.folder, superstep)
        except (OSError, GraftError) as error:
            problems = [str(error)]
        if problem := next(filter(None, problems), None):
            self._due = float("inf")
            self._crew.notify(
                f"No checkpoint can be kept in {self._crew.cluster.shared}: {problem}. A lost "
                "worker will cost more. Set DASK_GRAFT__SHARED to a shared folder or a URL."
            )
            return
        if self._place and self.superstep not in (None, superstep):
            with contextlib.suppress(OSError):
                self._place.remove_folder(str(self.superstep))
        self.superstep, now = superstep, time.monotonic()
        pause = _WORK_PER_CHECKPOINT * (now - started) if self._least_seconds else 0
        self._due = now + max(self._least_seconds, pause)

    def close(self) -> None:
        if self._place is not None:
            with contextlib.suppress(OSError):
                self._place.remove_folder()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """Edges without weights share one stored value, which pickle would repeat."""
        if type(value) is np.ndarray and value.strides == (0,) and len(value):
            return np.broadcast_to, (value[:1].copy(), len(value))
        return super().reducer_override(value)


def _save(seat: Seat, folder: str, superstep: int) -> str | None:
    shard = seat.contents
    saved = shard.state, shard.recorder and shard.recorder.progress(), shard.executor.handed_back
    try:
        place = Place(folder)
        if place.read(_MARK) is None:
            return "the workers do not see it"
        with place.writing(f"{superstep}/{seat.rank}") as stream:
            _Pickler(stream, pickle.HIGHEST_PROTOCOL).dump(saved)
    except OSError as error:
        return str(error)
    return None


def saved_by(rank: int, folder: str, superstep: int) -> Any:
    """The state, the recorder's progress, and the count of calls handed back."""
    try:
        with Place(folder).open(f"{superstep}/{rank}") as stream:
            return pickle.load(stream)
    except OSError as error:
        raise GraftError(f"The checkpoint in {folder} cannot be read: {error}.") from None
