"""Which job to run: its class and what it is given. Every process makes its job from this."""

from __future__ import annotations

import ast
import contextlib
import functools
import io
import random
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from graft.instrument.loading import Origin, import_origin, origin_of, sources_of
from graft.plugins.encoding import decode
from graft.runtime.errors import GraftError
from graft.runtime.mapreduce.job import MapReduce, is_job


@dataclass(frozen=True)
class JobSpec:
    cls: type[Any]
    origin: Origin
    parameters: Mapping[str, Any] = field(default_factory=dict)  # a graft.MapReduce's attributes
    arguments: Sequence[str] = ()  # an mrjob job's command line

    @classmethod
    def of(cls, job: Any) -> JobSpec:
        """From a job, its class, or a spec."""
        if isinstance(job, JobSpec):
            return job
        kind = job if isinstance(job, type) else type(job)
        if not is_job(kind):
            raise GraftError(f"{kind.__name__} is no job. Subclass graft.MapReduce or MRJob.")
        if issubclass(kind, MapReduce):
            return cls(kind, origin_of(kind), dict(vars(kind() if job is kind else job)))
        return cls(kind, origin_of(kind), arguments=[] if job is kind else list(job._cl_args))

    @property
    def is_native(self) -> bool:
        return issubclass(self.cls, MapReduce)

    def make(self) -> Any:
        if self.is_native:
            job = object.__new__(self.cls)
            vars(job).update(self.parameters)
            return job
        try:
            with contextlib.redirect_stderr(io.StringIO()):  # argparse's usage
                return self.cls(list(self.arguments))
        except (Exception, SystemExit) as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise GraftError(
                f"Cannot make a {self.cls.__name__}: {cause}. Check the options after --."
            ) from error

    def random_state(self) -> Any:
        """Where `random` stands, if the job's source seeds a generator when it is imported."""
        return random.getstate() if any(map(_seeds, sources_of(self.cls).values())) else None

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> JobSpec:
        """Imports the job."""
        origin = Origin(**data["program"])
        kind = import_origin(origin, rewrite=False)
        home = sys.modules.get(origin.module)
        parameters = {
            name: decode(value, live=True, home=home) for name, value in data["parameters"].items()
        }
        return cls(kind, origin, parameters, data["arguments"])

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned process must import the job before it can unpickle the parameters."""
        module = self.cls.__module__
        kind = (
            _Imported(self.origin) if self.origin.importable and module != "__main__" else self.cls
        )
        return JobSpec, (kind, self.origin, self.parameters, self.arguments)


@dataclass(frozen=True)
class _Imported:
    origin: Origin

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(import_origin, rewrite=False), (self.origin,)


def _seeds(source: str) -> bool:
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError):
        return False
    return any(
        isinstance(statement, ast.Expr)
        and isinstance(statement.value, ast.Call)
        and ast.unparse(statement.value.func).rpartition(".")[2] == "seed"
        for statement in statements
    )
