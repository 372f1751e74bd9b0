"""Sets. A program can see their order, so the table probes and grows exactly as CPython's does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from graft.instrument.compiler.library import memory
from graft.instrument.compiler.library.hashing import hash_of, hashed_as_in_python
from graft.instrument.compiler.library.memory import SIZE, SPARE, set_word, word
from graft.instrument.compiler.library.primitives import (
    header_of,
    item_size,
    model,
    move,
    peek,
    poke,
    refuse,
    require,
    same,
    shift_right,
    will_change,
    wipe,
)
from graft.instrument.compiler.lowering import models

WRAPPING = True
# In the header: entries ever used, keys, where pop() left off, and whether the order is unknown.
_FILL, _USED, _FINGER, _LOOSE = range(SPARE, SPARE + 4)
_EMPTY, _LIVE, _REMOVED = range(3)  # An entry is one of these, a hash and a key.


def _probes(rows: Any, code: int) -> Iterator[int]:
    mask = word(rows, SIZE) - 1
    start, perturb, step = code & mask, code, 0
    while True:
        yield start + step
        step += 1
        if step > 9 or start + 9 > mask:
            perturb = shift_right(perturb, 5)
            start, step = start * 5 + 1 + perturb & mask, 0


def _state(rows: Any, at: int) -> int:
    # No key is ever put in a set whose entries have no size.
    state: int = peek(memory.address(rows, at), 0) if item_size(rows) else _EMPTY
    return state


def _look_up(rows: Any, key: Any, code: int) -> tuple[bool, int]:
    """Where the key is, or else where it would go."""
    free = -1
    for at in _probes(rows, code):
        state = _state(rows, at)
        if state == _EMPTY:
            return False, at if free < 0 else free
        if state == _REMOVED:
            free = at
        elif peek(memory.address(rows, at), 1) == code and same(memory.get(rows, at)[2], key):
            return True, at
    raise AssertionError


def _new_table(rows: Any, least: int) -> int:
    count = 8
    while count <= least:
        count *= 2
    old = memory.replace_data(rows, count)
    wipe(memory.address(rows, 0), count * item_size(rows))
    set_word(rows, SIZE, count)
    return old


def _resize(rows: Any, least: int) -> None:
    count, width = word(rows, SIZE), item_size(rows)
    old = _new_table(rows, least)
    set_word(rows, _FILL, word(rows, _USED))
    for each in range(count):
        entry = old + each * width
        if width and peek(entry, 0) == _LIVE:
            for at in _probes(rows, peek(entry, 1)):
                if _state(rows, at) == _EMPTY:
                    move(memory.address(rows, at), entry, width)
                    break


def _resize_to_fit(rows: Any) -> None:
    used = word(rows, _USED)
    _resize(rows, used * 2 if used > 50000 else used * 4)


def _add(rows: Any, key: Any) -> None:
    code = hash_of(key)
    found, at = _look_up(rows, key, code)
    if not found:
        fresh = _state(rows, at) == _EMPTY
        memory.put(rows, at, (_LIVE, code, key))
        set_word(rows, _USED, word(rows, _USED) + 1)
        set_word(rows, _FILL, word(rows, _FILL) + fresh)
        if fresh and word(rows, _FILL) * 5 >= (word(rows, SIZE) - 1) * 3:
            _resize_to_fit(rows)


def _remove_at(rows: Any, at: int) -> None:
    poke(memory.address(rows, at), 0, _REMOVED)
    set_word(rows, _USED, word(rows, _USED) - 1)


def _discard(rows: Any, key: Any) -> bool:
    found, at = _look_up(rows, key, hash_of(key))
    if found:
        _remove_at(rows, at)
    return found


def _update(rows: Any, items: Any) -> None:
    if isinstance(items, set | frozenset) or type(items) is dict:
        count = len(items)
        if count and (word(rows, _FILL) + count) * 5 >= (word(rows, SIZE) - 1) * 3:
            _resize(rows, (word(rows, _USED) + count) * 2)
    if not isinstance(items, set | frozenset):
        for key in items:
            _add(rows, key)
        return
    theirs = items._rows  # type: ignore[union-attr]
    set_word(rows, _LOOSE, word(rows, _LOOSE) | word(theirs, _LOOSE))
    alike = word(rows, SIZE) == word(theirs, SIZE) and word(theirs, _FILL) == len(items)
    in_place = alike and word(rows, _FILL) == 0
    for at in range(word(theirs, SIZE)):
        if _state(theirs, at) == _LIVE and in_place:
            memory.put(rows, at, memory.get(theirs, at))
        elif _state(theirs, at) == _LIVE:
            _add(rows, memory.get(theirs, at)[2])
    if in_place:
        set_word(rows, _FILL, len(items))
        set_word(rows, _USED, len(items))


def _subtract(rows: Any, items: Any) -> None:
    for key in in_any_order(items):
        _discard(rows, key)
    if word(rows, _FILL) - word(rows, _USED) > (word(rows, SIZE) - 1) // 4:
        _resize_to_fit(rows)


def in_any_order(items: Any) -> Any:
    """For a use whose result does not depend on the order."""
    return _keys(items._rows) if isinstance(items, set | frozenset) else items  # type: ignore[union-attr]


def _keys(rows: Any) -> Iterator[Any]:
    count, at = word(rows, _USED), 0
    while at < word(rows, SIZE):
        if _state(rows, at) == _LIVE:
            yield memory.get(rows, at)[2]
            require(word(rows, _USED) == count)
        at += 1


def forget_order(items: Any) -> None:
    """A call that iterates over it is handed back."""
    set_word(items._rows, _LOOSE, 1)


def _as_set(items: Any) -> Any:
    return items if isinstance(items, set | frozenset) else set(items)


@model(frozenset)
class FrozenSet:
    _rows: Any

    def __len__(self) -> int:
        return word(self._rows, _USED)

    def __contains__(self, key: Any) -> bool:
        return _look_up(self._rows, key, hash_of(key))[0]

    def _require_order(self) -> None:
        if not hashed_as_in_python(self._rows):
            refuse("it depends on the order of a set whose keys are not integers; sort it")
        require(len(self) < 2 or not word(self._rows, _LOOSE))

    def __iter__(self) -> Iterator[Any]:
        self._require_order()
        return _keys(self._rows)

    def _derived(self, keys: Any, other: Any) -> Any:
        result = Set(_filled(keys)) if isinstance(self, set) else FrozenSet(_filled(keys))
        if isinstance(other, set | frozenset):
            theirs = other._rows  # type: ignore[union-attr]
            twice = header_of(theirs) == header_of(self._rows)  # CPython has short cuts for it.
            if twice or word(self._rows, _LOOSE) or word(theirs, _LOOSE):
                forget_order(result)
        elif word(self._rows, _LOOSE):
            forget_order(result)
        return result

    def copy(self) -> Any:
        return type(self)(self)

    def union(self, *others: Any) -> Any:
        result = self._derived(self, others[0] if others else None)
        for other in others:
            _update(result._rows, other)
        return result

    def intersection(self, other: Any, /) -> Any:
        if not isinstance(other, set | frozenset):
            return self._derived((key for key in other if key in self), None)
        few, many = (self, other) if len(other) > len(self) else (other, self)
        return self._derived((key for key in in_any_order(few) if key in many), other)

    def difference(self, other: Any, /) -> Any:
        sized = isinstance(other, set | frozenset) or type(other) is dict
        if sized and len(self) >> 2 <= len(other):
            return self._derived((key for key in _keys(self._rows) if key not in other), other)
        result = self._derived(self, None)
        _subtract(result._rows, other)
        return result

    def symmetric_difference(self, other: Any, /) -> Any:
        theirs = _as_set(other)
        pairs = (self, theirs), (theirs, self)
        keys = (key for one, rest in pairs for key in in_any_order(one) if key not in rest)
        return _unordered(type(self)(keys))

    def issubset(self, other: Any, /) -> bool:
        theirs = _as_set(other)
        return all(key in theirs for key in _keys(self._rows))

    def issuperset(self, other: Any, /) -> bool:
        return all(key in self for key in in_any_order(other))

    def isdisjoint(self, other: Any, /) -> bool:
        return not any(key in self for key in in_any_order(other))

    def __or__(self, other: Any) -> Any:
        return self.union(_operand(other))

    def __and__(self, other: Any) -> Any:
        return self.intersection(_operand(other))

    def __sub__(self, other: Any) -> Any:
        return self.difference(_operand(other))

    def __xor__(self, other: Any) -> Any:
        return self.symmetric_difference(_operand(other))

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, set | frozenset):
            return NotImplemented
        return len(self) == len(other) and self.issubset(other)

    def __le__(self, other: Any) -> bool:
        return self.issubset(_operand(other))

    def __lt__(self, other: Any) -> bool:
        return len(self) < len(_operand(other)) and self.issubset(other)

    def __ge__(self, other: Any) -> bool:
        return self.issuperset(_operand(other))

    def __gt__(self, other: Any) -> bool:
        return len(self) > len(_operand(other)) and self.issuperset(other)


def _operand(other: Any) -> Any:
    require(isinstance(other, set | frozenset))
    return other


def _unordered(items: Any) -> Any:
    forget_order(items)
    return items


@model(set)
class Set(FrozenSet):
    def _changing(self) -> Any:
        will_change(self._rows)
        return self._rows

    def add(self, key: Any, /) -> None:
        _add(self._changing(), key)

    def discard(self, key: Any, /) -> None:
        _discard(self._changing(), key)

    def remove(self, key: Any, /) -> None:
        require(_discard(self._changing(), key))

    def pop(self) -> Any:
        rows = self._changing()
        self._require_order()
        require(len(self))
        mask = word(rows, SIZE) - 1
        at = word(rows, _FINGER) & mask
        while _state(rows, at) != _LIVE:
            at = at + 1 & mask
        _remove_at(rows, at)
        set_word(rows, _FINGER, at + 1)
        return memory.get(rows, at)[2]

    def clear(self) -> None:
        _new_table(self._changing(), 0)
        set_word(self._rows, _FILL, 0)
        set_word(self._rows, _USED, 0)

    def update(self, *others: Any) -> None:
        for other in others:
            require(not self._is(other))
            _update(self._changing(), other)

    def difference_update(self, *others: Any) -> None:
        for other in others:
            require(not self._is(other))
            _subtract(self._changing(), other)

    def _is(self, other: Any) -> Any:
        return isinstance(other, set) and header_of(other._rows) == header_of(self._rows)  # type: ignore[attr-defined]

    def _become(self, other: Any) -> Set:
        self.clear()
        self.update(other)
        forget_order(self)
        return self

    def intersection_update(self, other: Any, /) -> None:
        self._become(self.intersection(other))

    def __ior__(self, other: Any) -> Set:
        self.update(_operand(other))
        return self

    def __isub__(self, other: Any) -> Set:
        self.difference_update(_operand(other))
        return self

    def __iand__(self, other: Any) -> Set:
        return self._become(self & other)

    def __ixor__(self, other: Any) -> Set:
        return self._become(self ^ other)


def _filled(items: Any) -> Any:
    rows = memory.new_rows(4)
    _new_table(rows, 0)
    _update(rows, items)
    return rows


@models(set)
def _set(items: Any = (), /) -> Set:
    return Set(_filled(items))


@models(frozenset)
def _frozenset(items: Any = (), /) -> Any:
    return items if type(items) is frozenset else FrozenSet(_filled(items))
