"""Warns where a program keeps state outside its context, since a replay will not have it."""

from __future__ import annotations

import importlib.util
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from graft.instrument.rewrite.analysis import facts_of, is_of_interest
from graft.instrument.rewrite.facts import LOCALS, MODULE, SELF, Use
from graft.instrument.rewrite.live import Unit, units_of

_REMEDIES = {
    "compute": "Keep it in the vertex's value or in an aggregator.",
    "master_compute": "Keep it in master.state.",
}
_GENERATOR_REMEDIES = {
    "compute": "Use vertex.random, or the functions of the random module.",
    "master_compute": "Use the functions of the random module.",
}


class SourceWarning(NamedTuple):
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.message}"


def state_warnings(cls: type) -> list[SourceWarning]:
    """What may make a replay of this program differ from its run."""
    units = units_of(cls)
    lineage = [f"{base.__module__}.{base.__qualname__}" for base in cls.__mro__]
    stale = [
        SourceWarning(
            unit.source.file,
            1,
            f"this file has changed since {unit.source.build.file} was made from it, and the "
            "older text is what runs. Run graft-instrument again.",
        )
        for unit in units
        if unit.source.build and unit.source.is_outdated()
    ]
    return sorted({*stale, *_gaps(units), *_Index(units).warnings(lineage)})


def tree_warnings(units: Sequence[Unit]) -> list[SourceWarning]:
    """The same for every program in these files, none of which is imported."""
    index = _Index(units)
    for unit in units:
        if "compute" in unit.source.text:
            index.load(unit.module)
    lineages = [index.lineage(name) for name in list(index.bases)]
    programs = [names for names in lineages if any(map(_is_computation, names))]
    return sorted({*_gaps(units), *(each for names in programs for each in index.warnings(names))})


def _is_computation(name: str) -> bool:
    return name.startswith("graft.") and (name.endswith(".Computation") or ".examples." in name)


def _gaps(units: Iterable[Unit]) -> Iterator[SourceWarning]:
    for unit in units:
        if is_of_interest(unit.source.text, unit.given):
            for gap in facts_of(unit.source.text, unit.given).gaps:
                yield SourceWarning(unit.source.file, *gap)


class _Index:
    """The facts of several modules under absolute names. A module is analysed when first named."""

    def __init__(self, units: Iterable[Unit]) -> None:
        self._unread: defaultdict[str, list[Unit]] = defaultdict(list)
        for unit in units:
            self._unread[unit.module].append(unit)
        self.bases: dict[str, list[str]] = {}
        self._functions: dict[str, tuple[str, list[Use]]] = {}
        self._aliases: dict[str, str] = {}
        self._variables: set[str] = set()
        self._generators: set[str] = set()

    def load(self, module: str) -> None:
        for unit in self._unread.pop(module, ()):
            facts = facts_of(unit.source.text, unit.given)
            for name, uses in facts.functions.items():
                absolute = [use._replace(meaning=_absolute(use.meaning, unit)) for use in uses]
                self._functions.setdefault(_absolute(name, unit), (unit.source.file, absolute))
            for name, bases in facts.bases.items():
                self.bases[_absolute(name, unit)] = [_absolute(base, unit) for base in bases]
            for name, meaning in facts.aliases.items():
                self._aliases[_absolute(name, unit)] = _absolute(meaning, unit)
            self._variables.update(_absolute(name, unit) for name in facts.variables)
            self._generators.update(_absolute(name, unit) for name in facts.generators)

    def _resolved(self, name: str, followed: frozenset[str] = frozenset()) -> str:
        """`name`, with what a module imported or aliased replaced by its home."""
        for prefix in _prefixes(name):
            self.load(prefix)
            if prefix in self._aliases and prefix not in followed:
                home = self._aliases[prefix] + name.removeprefix(prefix)
                return self._resolved(home, followed | {prefix})
        return name

    def lineage(self, name: str) -> list[str]:
        names = [name]
        for known in names:
            bases = map(self._resolved, self.bases.get(known, ()))
            names += [base for base in bases if base not in names]
        return names

    def warnings(self, lineage: Sequence[str]) -> Iterator[SourceWarning]:
        for entry in _REMEDIES:
            reached = self._reached(entry, lineage)
            for function in reached:
                file, uses = self._functions[function]
                name = function.rpartition(".")[2]
                subject = f"{name}()" if name == entry else f"{name}(), which {entry}() uses,"
                on_program = any(function.startswith(f"{owner}.") for owner in lineage)
                for use in uses:
                    if not on_program and use.meaning.startswith(SELF):
                        continue  # Some other object, such as the vertex's value.
                    if complaint := self._complaint(use, entry, lineage, reached):
                        yield SourceWarning(file, use.line, f"{subject} {complaint}")

    def _reached(self, entry: str, lineage: Sequence[str]) -> list[str]:
        reached = self._targets(Use(0, "calls", f"{SELF}.{entry}", ""), lineage)
        for function in reached:
            owners = [owner for owner in lineage if function.startswith(f"{owner}.")]
            for use in self._functions[function][1]:
                if owners and use.written.startswith("super("):
                    classes = lineage[lineage.index(owners[0]) + 1 :]
                else:
                    classes = lineage if owners else self.lineage(function.rpartition(".")[0])
                reached += [name for name in self._targets(use, classes) if name not in reached]
        return reached

    def _targets(self, use: Use, classes: Sequence[str]) -> list[str]:
        """The function that a use leads to, if it is one of the user's."""
        names = self._candidates(use.meaning, classes)
        if use.verb == "calls":
            names += [f"{name}.__init__" for name in names]
        return [name for name in names if name in self._functions][:1]

    def _candidates(self, meaning: str, classes: Sequence[str]) -> list[str]:
        if not meaning.startswith(SELF):
            return [self._resolved(meaning)]
        rest = meaning.removeprefix(SELF).removeprefix(".__class__")
        return [self._resolved(owner + rest) for owner in classes]

    def _complaint(
        self, use: Use, entry: str, lineage: Sequence[str], reached: Sequence[str]
    ) -> str | None:
        if use.verb == "reads file":
            return (
                f"reads a file with {use.written}(), and a replay may find other data in it. "
                "Read it once, at import or in __init__."
            )
        if use.verb == "passes":
            return f"hands on {use.written}, whose answers are not recorded. Call it in a lambda."
        if use.verb == "makes generator":
            return f"makes an unseeded generator with {use.written}(). {_GENERATOR_REMEDIES[entry]}"
        names = self._candidates(use.meaning, lineage)
        owner, local, _ = names[0].rpartition(f".{LOCALS}.")
        if local and owner in reached and not use.meaning.startswith(SELF):
            return None
        prefixes = {prefix for name in names for prefix in _prefixes(name)}
        if use.verb == "calls" and prefixes & self._generators:
            return (
                f"calls {use.written}(), a generator whose state no capture holds. "
                f"{_GENERATOR_REMEDIES[entry]}"
            )
        # `SEEN.add(a)` and `self.seen.add(a)` change data; `numpy.add` and `self.add` do not.
        is_data = local or use.meaning.startswith(f"{SELF}.") or prefixes & self._variables
        if use.verb == "writes" or (use.verb == "changes" and is_data and use.meaning != SELF):
            return (
                f"changes {use.written}, which no capture holds and workers do not share. "
                f"{_REMEDIES[entry]}"
            )
        return None


def _absolute(name: str, unit: Unit) -> str:
    if name.startswith("."):
        try:
            return importlib.util.resolve_name(name, unit.package)
        except ImportError:
            return name
    return name.replace(MODULE, unit.module)


def _prefixes(name: str) -> list[str]:
    """Shortest first."""
    return [name.rsplit(".", up)[0] for up in range(name.count("."), -1, -1)]
