"""Instruments classes that are already imported, by swapping their functions' code."""

from __future__ import annotations
import __future__

import ast
import contextlib
import functools
import linecache
import sys
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from graft.instrument.rewrite.analysis import Given, edits_of, parse
from graft.instrument.rewrite.compiling import (
    is_rewritten,
    nested_code,
    rewritten_tree,
    with_markers,
)
from graft.instrument.rewrite.importing import UserFinder, source_as_loaded
from graft.instrument.rewrite.origin import loaded_from
from graft.instrument.rewrite.outside import outside_globals
from graft.instrument.rewrite.reach import Reach, global_names, imported_modules
from graft.instrument.rewrite.sources import Source, read_source
from graft.runtime.errors import GraftError


@dataclass(frozen=True)
class Unit:
    """A file or a notebook's cell, and how Python compiled it."""

    source: Source
    module: str
    package: str | None
    by_pytest: bool = False
    cell_flags: int | None = None  # the future imports in force; None for a file
    given: Given = ()


@dataclass
class _Swap:
    original: CodeType
    holders: int = 0


_swaps: dict[FunctionType, _Swap] = {}
_lock = threading.RLock()


@contextlib.contextmanager
def instrumented(cls: type) -> Iterator[None]:
    """While this lasts, the user's functions that `cls` reaches run their rewritten code.

    A function is left alone if it has no source, or if its source has changed since import.
    Uses may nest and overlap.
    """
    reach = Reach(cls)
    with contextlib.ExitStack() as stack:
        with _lock:
            for unit, functions in _units(reach).items():
                for function in functions:
                    if _hold(function, unit):
                        stack.callback(_release, function)
        stack.enter_context(UserFinder(reach.places, rewrite=True).installed())
        yield


def _hold(function: FunctionType, unit: Unit) -> bool:
    if function not in _swaps:
        code = function.__code__
        rewritten = None if is_rewritten(code) else _rewritten_code(unit).get(code)
        if rewritten is None:
            return False
        _swaps[function] = _Swap(code)
        function.__code__ = rewritten
    _swaps[function].holders += 1
    return True


def _release(function: FunctionType) -> None:
    with _lock:
        _swaps[function].holders -= 1
        if not _swaps[function].holders:
            function.__code__ = _swaps.pop(function).original


def sources_of(cls: type) -> dict[str, str]:
    """The text of the user's files and cells as they ran, under the names that sites use.

    A file that has changed since a plain import is left out: its old text is lost.
    """
    return {unit.source.file: unit.source.text for unit in units_of(cls)}


def units_of(cls: type) -> list[Unit]:
    reach = Reach(cls)
    found = _units(reach)
    units = [unit for unit, functions in found.items() if _ran(unit, functions)]
    known = {unit.module for unit in found}
    pending = [*reach.modules, *(name for unit in units for name in _imports(unit))]
    for name in pending:
        module = sys.modules.get(name)
        if name not in known and module and reach.is_users(vars(module)):
            known.add(name)
            if unit := _file_unit(vars(module)):
                units.append(unit)
                pending += _imports(unit)
    return sorted(units, key=lambda unit: unit.module != cls.__module__)


def _imports(unit: Unit) -> list[str]:
    return imported_modules(unit.source.text, unit.package)


def _ran(unit: Unit, functions: list[FunctionType]) -> bool:
    if unit.cell_flags is not None or source_as_loaded(functions[0].__globals__):
        return True
    codes = (_original_code(function) for function in functions)
    return all(is_rewritten(code) or code in _plain_code(unit) for code in codes)


def _original_code(function: FunctionType) -> CodeType:
    swap = _swaps.get(function)
    return swap.original if swap else function.__code__


def _units(reach: Reach) -> dict[Unit, list[FunctionType]]:
    by_file: defaultdict[str, list[FunctionType]] = defaultdict(list)
    for function in reach.functions:
        by_file[_original_code(function).co_filename].append(function)
    units: defaultdict[Unit, list[FunctionType]] = defaultdict(list)
    for file, functions in by_file.items():
        namespace = functions[0].__globals__
        own_files = (namespace.get("__file__"), getattr(namespace.get("__loader__"), "path", None))
        loaded = source_as_loaded(namespace)
        if file in own_files or (loaded and file == loaded.file):
            unit = _file_unit(namespace, file)
        else:
            unit = _cell_unit(file, functions)
        if unit:
            units[unit] += functions
    return units


def _file_unit(namespace: dict[str, Any], file: str | None = None) -> Unit | None:
    file = file or loaded_from(namespace)
    try:
        source = source_as_loaded(namespace) or (read_source(file) if file else None)
    except (OSError, SyntaxError, ValueError, GraftError):
        return None
    if source is None or not _is_python(source.text):
        return None
    package = namespace.get("__package__")
    return Unit(source, namespace["__name__"], package, by_pytest="@pytest_ar" in namespace)


def _cell_unit(file: str, functions: list[FunctionType]) -> Unit | None:
    """A cell, or a file that was run in another's namespace, as by IPython's %run -i."""
    text = "".join(linecache.getlines(file))
    if not text or not _is_python(text):
        return None
    namespace = functions[0].__globals__
    names = {name for function in functions for name in global_names(_original_code(function))}
    return Unit(
        Source(file, text),
        namespace.get("__name__", "__main__"),
        namespace.get("__package__"),
        cell_flags=functions[0].__code__.co_flags & __future__.annotations.compiler_flag,
        given=tuple(outside_globals(namespace, names).items()),
    )


@functools.lru_cache(maxsize=256)
def _is_python(text: str) -> bool:
    try:
        parse(text)
    except (SyntaxError, ValueError):
        return False
    return True


@functools.lru_cache(maxsize=256)
def _plain_code(unit: Unit) -> list[CodeType]:
    ran = unit.source.build or unit.source
    return [code for top in _compiled(parse(ran.text), unit) for code in nested_code(top)]


@functools.lru_cache(maxsize=256)
def _rewritten_code(unit: Unit) -> dict[CodeType, CodeType]:
    """By the code that the unit's text gives as it is, so that only that very code is replaced."""
    source = unit.source
    edits = source.build.edits if source.build else edits_of(source.text, unit.given)
    if not edits and not source.build:
        return {}
    tops = _compiled(rewritten_tree(source.text, source.file, edits), unit)
    rewritten = [code for top in tops for code in nested_code(with_markers(top))]
    plain = _plain_code(unit)
    if source.build:  # Graft's own loader may have run the original text.
        plain = plain + _plain_code(Unit(Source(source.file, source.text), "", None))
        rewritten *= 2
    return {
        old: new
        for old, new in zip(plain, rewritten, strict=False)
        if old.co_qualname == new.co_qualname and (source.build or is_rewritten(new))
    }


def _compiled(tree: ast.Module, unit: Unit) -> list[CodeType]:
    file = unit.source.file
    trees = [tree]
    flags = 0
    if unit.cell_flags is not None:
        # IPython compiles statements one by one, which can give other bytecode than the whole.
        trees += [ast.Module([statement], []) for statement in tree.body]
        flags = unit.cell_flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with warnings.catch_warnings(action="ignore"):
        if unit.by_pytest:  # Its assertions keep their messages.
            from _pytest.assertion.rewrite import rewrite_asserts

            rewrite_asserts(tree, unit.source.text.encode(), file)
        try:
            return [compile(each, file, "exec", flags, dont_inherit=True) for each in trees]
        except SyntaxError:
            return []
