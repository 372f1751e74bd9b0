"""The import hook: the user's modules are compiled from their source, rewritten or not.

No bytecode is read or written for them. An edit is seen however soon it comes, and rewritten
code never reaches a plain `import`.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import linecache
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from graft.instrument.loading.compiling import compile_source
from graft.instrument.loading.facts import edits_of, parse
from graft.instrument.loading.origin import (
    ALIAS_PREFIX,
    MAIN_NAMES,
    lies_in,
    loaded_from,
    module_root,
)
from graft.instrument.loading.sources import Source, point_at_original, read_source
from graft.instrument.rewrite.edits import split_lines
from graft.runtime.users_code import is_grafts, is_library


class UserLoader(SourceFileLoader):
    """Remembers the source as it ran."""

    pairs = False  # whether a `yield` reports its pair

    def __init__(self, name: str, path: str, *, rewrite: bool) -> None:
        super().__init__(name, os.path.realpath(path))
        self.rewrite = rewrite
        self.source = read_source(self.path)

    def get_source(self, fullname: str) -> str:
        return self.source.text

    def get_code(self, fullname: str) -> CodeType:
        file, text, build = self.source.file, self.source.text, self.source.build
        if not self.rewrite:
            return compile_source(text, file)
        parse(text, file)  # A syntax error is CPython's to report.
        if self.pairs or build is None or build.edits is None:
            return compile_source(text, file, edits_of(text, pairs=self.pairs))
        return compile_source(text, file, [edit for edit in build.edits if not edit.is_of_pair])

    def exec_module(self, module: ModuleType) -> None:
        point_at_original(vars(module), self.source)
        if self.source.build and not self.source.is_current():
            file, text = self.source.file, self.source.text
            linecache.cache[file] = (len(text), None, split_lines(text), file)
        super().exec_module(module)


class UserFinder:
    """Finds modules as Python does, and loads those in the user's places.

    A module in `first` wins over its namesake in the current folder or on PYTHONPATH.
    """

    def __init__(
        self,
        places: frozenset[str],
        *,
        rewrite: bool,
        first: str | None = None,
        pairs: bool = False,
    ) -> None:
        self.pairs = pairs
        self.first = first
        self.places = places
        self.rewrite = rewrite

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if is_grafts(name):  # Python would have to look for it a second time.
            return None
        if path is None and self.first and name not in sys.stdlib_module_names:
            path = [self.first, *sys.path]
        spec = PathFinder.find_spec(name, path)
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        if not lies_in(name, spec.loader.path, self.places):
            return None
        spec.loader = UserLoader(name, spec.loader.path, rewrite=self.rewrite)
        spec.loader.pairs = self.pairs
        return spec

    def install(self) -> None:
        """The newest finder goes first. Built-in modules, and pytest's hook, stay ahead of all."""
        position = next(
            position
            for position, finder in enumerate(sys.meta_path)
            if finder is PathFinder or isinstance(finder, UserFinder)
        )
        sys.meta_path.insert(position, self)

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        self.install()
        try:
            yield
        finally:
            sys.meta_path.remove(self)


def source_as_loaded(namespace: dict[str, object]) -> Source | None:
    loader = namespace.get("__loader__")
    return loader.source if isinstance(loader, UserLoader) else None


def import_file(file: str, root: str, name: str, *, rewrite: bool) -> ModuleType:
    """The module of `file`, which is run only if this process has not got it yet."""
    _extend_path(file, root, name)
    for known in (name, *MAIN_NAMES):
        if known in sys.modules and loaded_from(vars(sys.modules[known])) == file:
            return sys.modules[known]
    package, _, last = name.rpartition(".")
    if package:
        folder = Path(file).parents[1 if file.endswith(f"{os.sep}__init__.py") else 0]
        if (folder / "__init__.py").is_file():
            import_file(str(folder / "__init__.py"), root, package, rewrite=rewrite)
        parent = importlib.import_module(package)
        if name not in sys.modules:  # The package may have imported it.
            setattr(parent, last, _execute(name, file, rewrite))
        return sys.modules[name]
    return _execute(name, file, rewrite)


def _execute(name: str, file: str, rewrite: bool) -> ModuleType:
    loader = UserLoader(name, file, rewrite=rewrite)
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        sys.modules.pop(name, None)
        raise
    return module


def _extend_path(file: str, root: str, name: str) -> None:
    """The user's folder goes ahead of installed packages, but never of the standard library.

    A folder whose program shares its name with an installed module goes last.
    """
    if is_library(root) or name.partition(".")[0] == "graft":
        return
    if root not in sys.path:
        packages = (place for place, entry in enumerate(sys.path) if entry.endswith("-packages"))
        last = len(sys.path)
        sys.path.insert(last if name.startswith(ALIAS_PREFIX) else next(packages, last), root)
    if os.path.dirname(file) not in sys.path:  # as `python file.py` would have it
        sys.path.append(os.path.dirname(file))
    importlib.invalidate_caches()


def forget_outdated(root: str, *, rewrite: bool) -> None:
    """Drop earlier programs' modules that must not stand in for what lies under `root` now."""
    by_root: dict[str, list[UserLoader]] = {}
    for module in list(sys.modules.values()):
        loader = vars(module).get("__loader__") if isinstance(module, ModuleType) else None
        if isinstance(loader, UserLoader):
            by_root.setdefault(module_root(loader.name, loader.path), []).append(loader)
    for old_root, loaders in by_root.items():
        if old_root == root:
            outdated = any(_changed(old) or (old.rewrite and not rewrite) for old in loaders)
        else:
            outdated = any(has_namesake(old.name, root) for old in loaders)
            if outdated and not is_library(old_root):
                sys.path[:] = [entry for entry in sys.path if entry != old_root]
        for old in loaders if outdated else ():
            sys.modules.pop(old.name, None)


def _changed(loader: UserLoader) -> bool:
    return not Source(loader.path, loader.source.text).is_current()


def has_namesake(name: str, root: str) -> bool:
    top = Path(root, name.partition(".")[0].removeprefix(ALIAS_PREFIX))
    return top.is_dir() or top.with_suffix(".py").is_file()
