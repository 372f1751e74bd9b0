"""Python expressions as trees, laid out the way ruff and black leave them."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from graft.runtime.text import printable

WIDTH = 88
INDENT = "    "


@dataclass(frozen=True)
class Code:
    """`opening`, the items between commas, `closing`. With no items it stays on one line."""

    opening: str
    items: tuple[Code, ...] = ()
    closing: str = ""
    comma: str = ","  # Empty between the pieces of a long string.

    @functools.cached_property
    def flat(self) -> str:
        inside = f"{self.comma} ".join(item.flat for item in self.items)
        is_single = len(self.items) == 1 and self.comma and _opens_tuple(self.opening)
        return f"{self.opening}{inside}{',' * bool(is_single)}{self.closing}"

    def __str__(self) -> str:
        return self.flat

    def after(self, prefix: str) -> Code:
        return Code(prefix + self.opening, self.items, self.closing, self.comma)

    def lines(self, indent: str = "", suffix: str = "") -> list[str]:
        """One line if that fits, else an item a line."""
        if not self.items or len(indent) + len(self.flat) + len(suffix) <= WIDTH:
            return [indent + self.flat + suffix]
        inside = [line for item in self.items for line in item.lines(indent + INDENT, self.comma)]
        return [indent + self.opening, *inside, indent + self.closing + suffix]

    def packed(self, indent: str = "", suffix: str = "") -> list[str]:
        """As many items a line as fit. A formatter must be told to leave this alone."""
        if not self.items or len(indent) + len(self.flat) + len(suffix) <= WIDTH:
            return [indent + self.flat + suffix]
        inside: list[str] = []
        has_room = False
        for item in self.items:
            text = f" {item.flat}{self.comma}"
            if has_room and len(inside[-1]) + len(text) <= WIDTH:
                inside[-1] += text
            else:
                lines = item.packed(indent + INDENT, self.comma)
                inside += lines
                has_room = len(lines) == 1
        return [indent + self.opening, *inside, indent + self.closing + suffix]


def _opens_tuple(opening: str) -> bool:
    return opening == "(" or (opening.endswith("(") and opening[-2] in " =*")


def brackets(opening: str, items: Iterable[Code], closing: str) -> Code:
    return Code(opening, tuple(items), closing)


def call(function: str, /, *arguments: Code, **keywords: Code) -> Code:
    named = (value.after(f"{name}=") for name, value in keywords.items())
    return brackets(f"{function}(", [*arguments, *named], ")")


def mapping(entries: Mapping[str, Code]) -> Code:
    return brackets("{", (value.after(f"{quoted(key)}: ") for key, value in entries.items()), "}")


def quoted(text: str | bytes) -> str:
    """A literal in double quotes, unless single ones need fewer escapes."""
    prefix, characters = ("b", text.decode("latin-1")) if isinstance(text, bytes) else ("", text)
    quote = "'" if characters.count('"') > characters.count("'") else '"'
    escape = ascii if prefix else repr
    escaped = (f"\\{each}" if each == quote else escape(each)[1:-1] for each in characters)
    return f"{prefix}{quote}{''.join(escaped)}{quote}"


def comment(text: str, indent: str = INDENT) -> str:
    """Any text, as comment lines."""
    return "\n".join(_wrapped(text, f"{indent}# "))


def docstring(text: str, indent: str = "") -> str:
    """Any text, as a docstring. Blank lines part its paragraphs."""
    paragraphs = [
        "\n".join(_wrapped(_inert(paragraph), indent, first='"""' * (at == 0)))
        for at, paragraph in enumerate(text.strip().split("\n\n"))
    ]
    body = "\n\n".join(paragraphs)
    return f'{body}\n{indent}"""' if "\n" in body else f'{body}"""'


def _inert(text: str) -> str:
    return _one_line(text).replace("\\", "\\\\").replace('"', "'")


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _wrapped(text: str, indent: str, first: str = "") -> list[str]:
    return textwrap.wrap(
        _one_line(text),
        WIDTH - 3 * bool(first),
        initial_indent=indent + first,
        subsequent_indent=indent,
        break_long_words=False,  # A break could part an escape from its backslash.
        break_on_hyphens=False,
    )
