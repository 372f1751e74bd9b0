"""What perturbing found, for either kind of program."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from graft.plugins.encoding import encode

UNCHANGED = "nothing changed"  # the variation that shows a program differing from itself


class Difference(Protocol):
    """A dataclass, whose fields are its JSON."""

    def text(self) -> str: ...


D = TypeVar("D", bound=Difference)


@dataclass(frozen=True)
class Perturbation(Generic[D]):
    """The `variations` that were tried, and a difference for each that changed something."""

    variations: list[str] = field(default_factory=list)
    differences: list[D] = field(default_factory=list)

    def text(self) -> list[str]:
        if self.differences:
            return [each.text() for each in self.differences]
        return ["The results are the same with:", *(f"  {each}" for each in self.variations)]

    def to_json(self) -> dict[str, Any]:
        differences = [{k: encode(v) for k, v in vars(each).items()} for each in self.differences]
        return {"variations": self.variations, "differences": differences}
