"""What a MapReduce job is made of: the base class and its steps."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from graft.runtime.parameters import Parameterized

Pairs = Iterable[tuple[Any, Any]] | None


@dataclass(frozen=True, kw_only=True)
class Step:
    """One map, shuffle and reduce. A part that is left out passes its pairs on."""

    mapper_init: Callable[[], Pairs] | None = None
    mapper: Callable[[Any, Any], Pairs] | None = None
    mapper_final: Callable[[], Pairs] | None = None
    combiner_init: Callable[[], Pairs] | None = None
    combiner: Callable[[Any, Any], Pairs] | None = None
    combiner_final: Callable[[], Pairs] | None = None
    reducer_init: Callable[[], Pairs] | None = None
    reducer: Callable[[Any, Any], Pairs] | None = None
    reducer_final: Callable[[], Pairs] | None = None


PARTS = tuple(part.name for part in fields(Step))


class MapReduce(Parameterized):
    """A job over lines of text.

    Define `mapper(self, key, line)`, `combiner(self, key, values)` or `reducer(self, key, values)`,
    each yielding pairs, and optionally their `_init` and `_final` methods; or define `steps`.
    Other public class attributes are parameters, which the constructor takes by name.
    """

    SORT_VALUES: ClassVar[bool] = False

    _not_parameters = frozenset({"SORT_VALUES", *PARTS})
    _counters: Counter[tuple[str, str]] | None = None

    def steps(self) -> Sequence[Step]:
        """The steps in order. By default there is one, made of the methods defined."""
        parts = {name: getattr(self, name) for name in PARTS if hasattr(self, name)}
        return [Step(**parts)] if parts else []

    def increment_counter(self, group: str, counter: str, amount: int = 1) -> None:
        """Add to a counter, which the run sums over all tasks."""
        if self._counters is None:
            self._counters = Counter()
        self._counters[str(group), str(counter)] += operator.index(amount)


def fresh_counters(job: MapReduce) -> Counter[tuple[str, str]]:
    """Where the job counts from now on."""
    job._counters = Counter()
    return job._counters


def is_job(candidate: object) -> bool:
    """Whether this is a job or a job's class, of either kind. mrjob need not be installed."""
    kind = candidate if isinstance(candidate, type) else type(candidate)
    return issubclass(kind, MapReduce) or any(
        (base.__module__, base.__name__) == ("mrjob.job", "MRJob") for base in kind.__mro__
    )
