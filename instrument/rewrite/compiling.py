"""Compiles rewritten source under the user's own file name, lines and columns.

The markers go into the code as constants. So a module's globals gain no name, the cells of a
notebook each report their own file, and the code works wherever cloudpickle takes it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from types import CodeType

from graft.instrument.rewrite.analysis import parse
from graft.instrument.rewrite.edits import MARK_OUTSIDE, MARK_SITE, Columns, Edit, apply_edits
from graft.runtime import probe

_PLACEHOLDERS = {MARK_SITE: "\0graft: site", MARK_OUTSIDE: "\0graft: outside"}


def rewritten_tree(text: str, file: str, edits: Sequence[Edit]) -> ast.Module:
    """The edited program, with placeholders that `with_markers` fills once it is compiled."""
    edited = apply_edits(text, edits)
    tree = parse(edited, file)
    columns = Columns(edited, edits)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in _PLACEHOLDERS:
            node.func = _placeholder(node.func)
        _restore_columns(node, columns)
    return tree


def _placeholder(marker: ast.expr) -> ast.expr:
    # The compiler warns about a call of a bare constant. It folds this choice away in silence.
    text = _PLACEHOLDERS[ast.unparse(marker)]
    choice = ast.IfExp(ast.Constant(True), ast.Constant(text), ast.Constant(text))
    return ast.fix_missing_locations(ast.copy_location(choice, marker))


def _restore_columns(node: ast.AST, columns: Columns) -> None:
    place = vars(node)
    if "col_offset" in place:
        start = columns.original(place["lineno"], place["col_offset"])
        end = columns.original(place["end_lineno"], place["end_col_offset"])
        one_line = place["lineno"] == place["end_lineno"]
        place.update(col_offset=start, end_col_offset=max(start, end) if one_line else end)


def with_markers(code: CodeType) -> CodeType:
    markers = {
        _PLACEHOLDERS[MARK_SITE]: probe.site_marker(code.co_filename),
        _PLACEHOLDERS[MARK_OUTSIDE]: probe.outside,
    }

    def fill(constant: object) -> object:
        if isinstance(constant, CodeType):
            return constant.replace(co_consts=tuple(map(fill, constant.co_consts)))
        return markers.get(constant, constant) if isinstance(constant, str) else constant

    return code.replace(co_consts=tuple(map(fill, code.co_consts)))


def compile_source(text: str, file: str, edits: Sequence[Edit] = ()) -> CodeType:
    if not edits:
        return compile(text, file, "exec", dont_inherit=True)
    tree = rewritten_tree(text, file, edits)
    return with_markers(compile(tree, file, "exec", dont_inherit=True))


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of every function, class and comprehension in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def is_rewritten(code: CodeType) -> bool:
    return any(callable(constant) for inner in nested_code(code) for constant in inner.co_consts)
