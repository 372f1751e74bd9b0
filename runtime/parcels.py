"""Takes the user's objects to a process that was spawned, and so has none of their modules."""

from __future__ import annotations

import importlib.util
import io
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from graft.runtime.failures import in_library


class Parcel:
    """What a script or notebook defined travels by value, and takes its old name in the new
    `__main__`. A module that no import would find is loaded from its file."""

    def __init__(self, contents: Any) -> None:
        stream = io.BytesIO()
        pickler = _Pickler(stream)
        pickler.dump((contents, pickler.in_main))  # By its turn, the second is complete.
        self._data, self._files = stream.getvalue(), pickler.files
        self._script = getattr(sys.modules["__main__"], "__file__", None)

    def open(self) -> Any:
        for name, file in self._files.items():
            _load_if_lost(name, file)
        main = vars(sys.modules["__main__"])
        if self._script:
            main.setdefault("__file__", self._script)
        contents, in_main = pickle.loads(self._data)
        main.update(in_main)
        return contents


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.in_main: dict[str, Any] = {}
        self.files: dict[str, str] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            self._note_file(value.__name__)
        elif isinstance(value, type | FunctionType):
            if value.__module__ != "__main__":
                self._note_file(str(value.__module__))
            elif vars(sys.modules["__main__"]).get(value.__qualname__) is value:
                self.in_main[value.__qualname__] = value
        return super().reducer_override(value)

    def _note_file(self, module: str) -> None:
        top = module.partition(".")[0]
        file = getattr(sys.modules.get(top), "__file__", None)
        if file and top not in ("graft", "__main__") and not in_library(file):
            self.files[top] = file


def _load_if_lost(name: str, file: str) -> None:
    if name in sys.modules or importlib.util.find_spec(name) or not os.path.isfile(file):
        return
    spec = importlib.util.spec_from_file_location(name, file, loader=SourceFileLoader(name, file))
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


@contextmanager
def main_hidden() -> Iterator[None]:
    """A process started now does not run the user's script again, which may have no guard."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
