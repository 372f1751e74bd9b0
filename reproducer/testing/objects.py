"""What generated tests call for an object whose constructor cannot make it."""

from __future__ import annotations

from typing import Any

from graft.plugins.encoding.decoding import restore, set_attributes


def rebuild(
    kind: Any,
    state: Any = None,
    items: list[Any] | None = None,
    entries: dict[Any, Any] | None = None,
    /,
    **attributes: Any,
) -> Any:
    """An object of the class `kind` with these attributes, made without calling `__init__`.

    `state`, `items` and `entries` are as in the reduce protocol. `kind` may be an object to fill.
    """
    is_class = isinstance(kind, type)
    made = kind.__new__(kind) if is_class else kind
    return set_attributes(restore(made, state, items or [], entries or {}), attributes)
