"""Paired, interleaved timing, and the tables that show it."""

import gc
import math
import random
import statistics
import time
from collections import defaultdict
from typing import NamedTuple

from benchmarks.turns import in_turns

_BASELINE, _CONTROL = object(), object()
_MOST_ROUNDS = 60


class Scale(NamedTuple):
    quick: bool = False
    patience: float = 1

    def of(self, size):
        """An input's size."""
        return max(size >> 8, 256) if self.quick else size


class Ratio(NamedTuple):
    """A median, with an interval that assumes nothing about how the noise is distributed."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, samples):
        """The narrowest order statistics that hold the median with 90% confidence, or the range."""
        ordered, count = sorted(samples), len(samples)
        cut = 0
        while sum(math.comb(count, k) for k in range(cut + 2)) <= 0.05 * 2**count:
            cut += 1
        return cls(statistics.median(ordered), ordered[cut], ordered[-1 - cut])

    def inverse(self):
        return Ratio(1 / self.median, 1 / self.high, 1 / self.low)

    def __str__(self):
        places = 2 if self.median < 10 else 1 if self.median < 100 else 0
        return "{:.{n}f} ({:.{n}f} to {:.{n}f})".format(*self, n=places)


class Comparison(NamedTuple):
    baseline_seconds: float
    seconds: dict  # by contender
    ratios: dict  # by contender, to the baseline of the same round
    control: Ratio  # the baseline against itself
    rounds: int


def timed(work, *arguments, **keywords):
    """A function that does the work and returns its seconds."""

    def seconds():
        started = time.perf_counter()
        work(*arguments, **keywords)
        return time.perf_counter() - started

    return seconds


def compare(scale, baseline, contenders, *, seconds, least=5, turns=0):
    """Each round runs each contender once, and the baseline as a contender too, in shuffled order.

    These are functions that return their own time. There are `least` rounds, and more while
    `seconds` last. With `turns`, that many contenders at once take turns with a run of the
    baseline. Without, all run one after another, with one run of the baseline among them.
    """
    runs = {_CONTROL: baseline, **contenders, _BASELINE: baseline}
    times, ratios = defaultdict(list), defaultdict(list)
    names, shuffler = [_CONTROL, *contenders], random.Random(0)
    size = turns or len(names)
    started = time.perf_counter()
    for done in range(1, _MOST_ROUNDS + 1):
        shuffler.shuffle(names)
        for first in range(0, len(names), size):
            group = [_BASELINE, *names[first : first + size]]
            shuffler.shuffle(group)
            measured = (in_turns if turns else _in_order)([runs[name] for name in group])
            for name, taken in zip(group, measured, strict=True):
                times[name].append(taken)
                ratios[name].append(taken / measured[group.index(_BASELINE)])
        after_another = (time.perf_counter() - started) * (done + 1) / done
        if scale.quick or (done >= least and after_another > seconds * scale.patience):
            break
    return Comparison(
        statistics.median(times[_BASELINE] + times[_CONTROL]),
        {name: statistics.median(times[name]) for name in contenders},
        {name: Ratio.of(ratios[name]) for name in contenders},
        Ratio.of(ratios[_CONTROL]),
        done,
    )


def _in_order(runs):
    times = []
    for run in runs:
        gc.collect()
        times.append(run())
    return times


def verdict(figure, *, most=math.inf, least=0):
    """By the median. It is "within noise" if the target lies inside the interval."""
    median, low, high = figure if isinstance(figure, Ratio) else (figure,) * 3
    word = "met" if least <= median <= most else "**missed**"
    return f"{word}, within noise" if low < most < high or low < least < high else word


def against(figure, *, most=None, least=None):
    """A cell with the target and the verdict."""
    if most is not None:
        return f"≤ {most}: {verdict(figure, most=most)}"
    return f"≥ {least}: {verdict(figure, least=least)}"


def duration(seconds):
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"


def table(title, *headings):
    """Prints the head of a table. Its rows follow as they are measured."""
    print(f"\n### {title}\n")
    row(*headings)
    print("|---" * len(headings) + "|")


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
