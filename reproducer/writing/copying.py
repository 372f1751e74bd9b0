"""Source for classes that no import reaches: those of a notebook, a function or a main block."""

from __future__ import annotations

import ast
import builtins
import symtable
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from graft.runtime.errors import GraftError

_DEFINITIONS = (ast.ClassDef, ast.FunctionDef)
# For names whose own cell was not recorded.
_CUSTOMARY = {
    "graft": "import graft",
    "np": "import numpy as np",
    "numpy": "import numpy",
    "Any": "from typing import Any",
    "NamedTuple": "from typing import NamedTuple",
    "Sequence": "from collections.abc import Sequence",
    "dataclass": "from dataclasses import dataclass",
    "Enum": "from enum import Enum",
}


@dataclass(frozen=True)
class Copy:
    text: str
    missing: list[str]  # names that it uses and nothing defines


def copy_of(
    names: Iterable[str],
    sources: Mapping[str, str],
    define: Callable[[str], str | None] = lambda _: None,
) -> Copy:
    """The statements that define `names`, after those that they depend on.

    `define` may give a statement for a name that `sources` do not define with `class` or `def`.
    """
    statements = dict(pair for text in reversed(list(sources.values())) for pair in _bindings(text))
    done: dict[str, str | None] = {}
    ordered: list[str] = []

    def add(name: str) -> None:
        if name in done:
            return
        text = statements.get(name)
        if text is None or not text.startswith(("class ", "def ", "@")):
            text = define(name) or text or _guess(name)
        done[name] = text
        if text is not None:
            for needed in _needs(text):
                add(needed)
            ordered.append(text)

    for name in names:
        if name not in statements:
            raise GraftError(
                f"{name} cannot be imported, and its source was not recorded. "
                "Move it to the top level of a file, and run the program again."
            )
        add(name)
    ordered = list(dict.fromkeys(ordered))
    imports = [text for text in ordered if text.startswith(("import ", "from "))]
    parts = ["\n".join(sorted(imports)), *(text for text in ordered if text not in imports)]
    missing = [name for name, text in done.items() if text is None and name not in vars(builtins)]
    return Copy("\n\n\n".join(filter(None, parts)), missing)


def _guess(name: str) -> str | None:
    return f"import {name}" if name in sys.stdlib_module_names else _CUSTOMARY.get(name)


def _bindings(text: str) -> Iterator[tuple[str, str]]:
    """Each name with the statement that binds it. Later ones count."""
    tree, lines = ast.parse(text), text.split("\n")
    members = {
        id(member)
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef)
        for member in node.body
    }
    inner = [
        node
        for node in ast.walk(tree)
        if isinstance(node, _DEFINITIONS) and id(node) not in members
    ]
    for node in [*tree.body, *inner]:
        if isinstance(node, _DEFINITIONS):
            first = min(each.lineno for each in [node, *node.decorator_list])
            block = textwrap.dedent("\n".join(lines[first - 1 : node.end_lineno]))
            yield node.name, ast.unparse(node) if block[0].isspace() else block
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                only = type(node)(**{**vars(node), "names": [alias]})
                yield alias.asname or alias.name.partition(".")[0], ast.unparse(only)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for part in ast.walk(node):
                if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                    yield part.id, ast.get_source_segment(text, node) or ast.unparse(node)


def _needs(text: str) -> list[str]:
    """The global names that a statement reads."""
    names: dict[str, None] = {}
    pending = [symtable.symtable(text, "<copy>", "exec")]
    for table in pending:
        pending += table.get_children()
        used = (each for each in table.get_symbols() if each.is_referenced() and each.is_global())
        names.update(dict.fromkeys(symbol.get_name() for symbol in used))
    return list(names)
