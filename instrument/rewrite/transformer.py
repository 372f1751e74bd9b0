"""Marks the actions and the calls for outside data in a module's functions.

    vertex.send_message(a, b)   becomes   _graft_at(vertex, 12).send_message(a, b)
    random.random()             becomes   _graft_outside(random.random, "random.random")()

Only a receiver or a callee is wrapped, where it stands. Arguments are never touched, so the order
of evaluation, scopes and `locals()` stay as they were.
"""

from __future__ import annotations

import libcst as cst

from graft.instrument.rewrite.edits import MARK_OUTSIDE, MARK_SITE, Edit, split_lines
from graft.instrument.rewrite.facts import Facts, Gap
from graft.instrument.rewrite.names import Names
from graft.instrument.rewrite.outside import is_outside
from graft.runtime.probe import ACTIONS


class Transformer(cst.CSTVisitor):
    """Adds its changes to `facts.edits`, from which both the text and the columns follow."""

    def __init__(self, text: str, names: Names, facts: Facts) -> None:
        self._lines = split_lines(text)
        self._names = names
        self._facts = facts
        self._spelled_out: set[cst.CSTNode] = set()
        self._jitted = self._given_to_numba()

    def visit_Call(self, node: cst.Call) -> None:
        callee = node.func
        meaning = self._names.meaning(callee)
        if is_outside(meaning) and self._is_interpreted(node):
            if quote := self._free_quote(node):
                self._wrap(callee, MARK_OUTSIDE, f"{quote}{meaning}{quote}")
            else:
                self._leave(node, f"{meaning}() is in an f-string with no kind of quote to spare")
        elif (
            isinstance(callee, cst.Attribute)
            and callee.attr.value in ACTIONS
            and self._is_interpreted(node)
        ):
            self._wrap(callee.value, MARK_SITE, str(self._names.line(callee.attr)))

    def _wrap(self, node: cst.BaseExpression, marker: str, argument: str) -> None:
        echoes = [
            outer
            for outer in self._names.ancestors(node)
            if isinstance(outer, cst.FormattedStringExpression) and outer.equal
        ]
        if not all(map(self._can_spell_out, echoes)):
            self._leave(node, "this call is in an f-string that shows the call's own text")
            return
        for echo in echoes:
            self._spell_out(echo)
        start = self._names.spans[node.lpar[0] if node.lpar else node].start
        end = self._names.spans[node.rpar[-1] if node.rpar else node].end
        # In `return(vertex).halt()` the marker would run into the keyword.
        gap = " " if self._lines[start.line - 1][: start.column][-1:].isalnum() else ""
        self._facts.edits += [
            Edit(start.line, start.column, f"{gap}{marker}("),
            Edit(end.line, end.column, f", {argument})"),
        ]

    def _leave(self, node: cst.CSTNode, why: str) -> None:
        message = f"{why}, so it is not rewritten. Assign its result to a name first."
        self._facts.gaps.append(Gap(self._names.line(node), message))

    def _can_spell_out(self, echo: cst.FormattedStringExpression) -> bool:
        span = self._names.spans[echo]
        text = self._lines[span.start.line - 1][span.start.column : span.end.column]
        quotes = self._quotes_around(echo)
        return span.start.line == span.end.line and not (quotes | {"\\"}) & set(text)

    def _spell_out(self, echo: cst.FormattedStringExpression) -> None:
        """`{f()=}` shows its own source, which must not show the marker: write `f()={f()!r}`."""
        if echo in self._spelled_out or echo.equal is None:
            return
        self._spelled_out.add(echo)
        code = self._names.tree.code_for_node
        before = echo.whitespace_before_expression, echo.expression
        expression = "".join(map(code, [*before, echo.whitespace_after_expression]))
        equal = code(echo.equal)
        shown = (expression + equal).replace("{", "{{").replace("}", "}}")
        conversion = "" if echo.conversion or echo.format_spec is not None else "!r"
        start = self._names.spans[echo].start
        self._facts.edits.append(Edit(start.line, start.column, shown))
        self._facts.edits.append(
            Edit(start.line, start.column + 1 + len(expression), conversion, old=equal)
        )

    def _quotes_around(self, node: cst.CSTNode) -> set[str]:
        around = self._names.ancestors(node)
        return {outer.end for outer in around if isinstance(outer, cst.FormattedString)}

    def _free_quote(self, node: cst.CSTNode) -> str | None:
        """Before Python 3.12, an f-string cannot hold its own kind of quote."""
        taken = self._quotes_around(node)
        return next((quote for quote in "\"'" if quote not in taken), None)

    def _is_interpreted(self, node: cst.Call) -> bool:
        """Whether the call is in a function, and in none that Numba compiles."""
        functions = self._names.functions_around(node)
        return bool(functions) and not any(
            self._names.defined_as(function) in self._jitted
            or any(self._is_numba(mark.decorator) for mark in function.decorators)
            for function in functions
            if isinstance(function, cst.FunctionDef)
        )

    def _given_to_numba(self) -> set[str | None]:
        return {
            self._names.meaning(node.args[0].value)
            for node in self._names.parents
            if isinstance(node, cst.Call) and node.args and self._is_numba(node)
        }

    def _is_numba(self, node: cst.BaseExpression) -> bool:
        while isinstance(node, cst.Call):
            node = node.func
        return (self._names.meaning(node) or "").startswith("numba.")
