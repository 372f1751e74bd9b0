"""Which job to run: its class and what it is given. Every process makes its job from this."""

from __future__ import annotations

import ast
import contextlib
import copy
import io
import random
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from graft.instrument.loading import Origin, import_origin, origin_of, sources_of
from graft.plugins.encoding import decode, encode
from graft.runtime.errors import GraftError
from graft.runtime.failures import Failure
from graft.runtime.mapreduce.job import MapReduce, is_job


@dataclass(frozen=True)
class JobSpec:
    cls: type[Any]
    origin: Origin
    parameters: Mapping[str, Any] = field(default_factory=dict)  # of a graft.MapReduce
    arguments: Sequence[str] = ()  # an mrjob job's command line
    is_made: bool = False  # `parameters` are an instance's attributes, so `__init__` has run

    @classmethod
    def of(cls, job: Any) -> JobSpec:
        """From a job, its class, or a spec."""
        if isinstance(job, JobSpec):
            return job
        kind = job if isinstance(job, type) else type(job)
        if not is_job(kind):
            raise GraftError(f"{kind.__name__} is no job. Subclass graft.MapReduce or MRJob.")
        if job is kind:
            return cls(kind, origin_of(kind))
        if isinstance(job, MapReduce):
            attributes = {name: each for name, each in vars(job).items() if name != "_counters"}
            return cls(kind, origin_of(kind), attributes, is_made=True)
        return cls(kind, origin_of(kind), arguments=list(job._cl_args))

    @property
    def is_native(self) -> bool:
        return issubclass(self.cls, MapReduce)

    def make(self) -> Any:
        name = self.cls.__name__
        if self.is_native and self.arguments:
            raise GraftError(f"{name} takes no arguments after --. Use --set NAME=VALUE.")
        if self.parameters and not self.is_native:
            raise GraftError(
                f"{name} is an mrjob job and takes no --set. Put its options after --."
            )
        try:
            return self._made()
        except GraftError:
            raise
        except (Exception, SystemExit) as error:
            failure = Failure.of(error, "__init__")
            cause = " ".join(f"{failure.type}: {failure.message}".split())
            raise GraftError(f"{name} cannot be made: {cause}. Check its options.") from error

    def _made(self) -> Any:
        if self.is_made:
            job = object.__new__(self.cls)
            vars(job).update(copy.copy(self.parameters))
            return job
        if self.is_native:
            return self.cls(**self.parameters)
        with contextlib.redirect_stderr(io.StringIO()):  # argparse's usage
            return self.cls(list(self.arguments))

    def random_state(self) -> Any:
        """Where `random` stands, if the job's source seeds a generator when it is imported."""
        return random.getstate() if any(map(_seeds, sources_of(self.cls).values())) else None

    def to_json(self) -> dict[str, Any]:
        return {
            "program": asdict(self.origin),
            "parameters": {name: encode(value) for name, value in self.parameters.items()},
            "arguments": list(self.arguments),
            "is_made": self.is_made,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> JobSpec:
        """Imports the job."""
        origin = Origin(**data["program"])
        kind = import_origin(origin, rewrite=False)
        home = sys.modules.get(origin.module)
        parameters = {
            name: decode(value, live=True, home=home) for name, value in data["parameters"].items()
        }
        return cls(kind, origin, parameters, data["arguments"], data["is_made"])

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned process must import the job before it can unpickle the parameters."""
        module = self.cls.__module__
        kind = (
            _Imported(self.origin) if self.origin.importable and module != "__main__" else self.cls
        )
        return JobSpec, (kind, self.origin, self.parameters, self.arguments, self.is_made)


@dataclass(frozen=True)
class _Imported:
    origin: Origin

    def __reduce__(self) -> tuple[Any, ...]:
        return _import, (self.origin,)


def _import(origin: Origin) -> type[Any]:
    return import_origin(origin, rewrite=False)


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
