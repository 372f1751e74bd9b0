"""The candidates of one execution, run side by side, here or on a cluster.

They share the workers and the rewritten program. Each has its own state, totals, aggregators and
master, in a fork of a worker that has never run the program.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graft.instrument.loading.programs import instrumented
from graft.reproducer.minimize.graphs.trials import Finding, Findings, Trial
from graft.runtime.failures import Signature
from graft.runtime.graphs.graph import Graph
from graft.runtime.process.forking import redirect_output
from graft.runtime.process.heartbeat import Heartbeat
from graft.runtime.process.losses import describe_exit
from graft.runtime.process.scratch import scratch_folder
from graft.runtime.process.shipping import Parcel
from graft.runtime.process.task_runner import Lost, Runner, TaskRunner
from graft.runtime.progress import Progress, silent

if TYPE_CHECKING:
    from graft.instrument.launch.cluster.shipping import Shipment

_PRELOADED = "preloaded"


class TrialPool:
    """Make it before the program first runs, so that the workers' copy of it is untouched."""

    def __init__(self, trial: Trial, cluster: Any = None) -> None:
        workers = trial.settings.workers
        self._settings = replace(
            trial.settings,
            workers=1,
            engine="python" if trial.settings.engine == "python" else "auto",
            progress=silent,
            notify=silent,  # The first run has said it.
        )
        trial, self._is_remote = replace(trial, settings=self._settings), cluster is not None
        self._runner: Runner
        self._scratch: Path | None = None
        with ExitStack() as held:
            if self._is_remote:  # Dask is an extra.
                from graft.instrument.launch.cluster.shipping import Shipment
                from graft.runtime.cluster.connecting import connected
                from graft.runtime.cluster.task_runner import ClusterRunner

                shipment = Shipment(trial, type(trial.program), rewrite=True)
                make_host = functools.partial(_shipped_host, shipment)
                remote = ClusterRunner(held.enter_context(connected(cluster, workers)), make_host)
                self._runner = held.enter_context(closing(remote))
            else:
                scratch = self._scratch = held.enter_context(scratch_folder())
                local = TaskRunner(functools.partial(_TrialHost, trial), scratch, workers)
                self._runner = held.enter_context(closing(local))
                local.start_now()
            self._held = held.pop_all()

    def preload(self, modules: Iterable[str]) -> None:
        """Before the first execution: libraries that every candidate's fork would import anew."""
        if self._scratch:
            (self._scratch / _PRELOADED).write_text("\n".join(modules), "utf-8")

    def run(
        self, graphs: Iterable[Graph], progress: Progress, max_supersteps: int, **changes: Any
    ) -> list[Findings]:
        """One execution. `changes` are to the fields of the `Trial`."""
        changes["settings"] = replace(self._settings, max_supersteps=max_supersteps)
        requests = ((changes, graph) for graph in graphs)
        tasks = enumerate(map(Parcel, requests) if self._is_remote else requests)
        answers: dict[int, Findings] = {}

        def tick() -> None:
            progress("Running candidates", len(answers))

        for (number, _), answer in self._runner.run(tasks, lambda _: True, tick):
            answers[number] = _crash(answer.code) if isinstance(answer, Lost) else answer
        return [answers[number] for number in range(len(answers))]

    def close(self) -> None:
        self._held.close()


class _TrialHost:
    is_reusable = False

    def __init__(self, trial: Trial, scratch: Path) -> None:
        self._trial, self._rewritten = trial, ExitStack()
        self._rewritten.enter_context(instrumented(type(trial.program)))  # once, for all forks
        redirect_output(shown=False)
        listed = scratch / _PRELOADED
        for name in listed.read_text("utf-8").split() if listed.exists() else ():
            with suppress(ImportError):
                importlib.import_module(name)

    def __call__(self, task: tuple[int, Any], heartbeat: Heartbeat) -> Findings:
        request = task[1]  # A parcel is opened only here, where the user's modules are.
        changes, graph = request.open() if isinstance(request, Parcel) else request
        return replace(self._trial, **changes).run(graph)


def _shipped_host(shipment: Shipment, scratch: Path) -> _TrialHost:
    return _TrialHost(shipment.open_for_good(), scratch)


def _crash(code: int | None) -> Findings:
    said = f"The process that ran the program {describe_exit(code)}"
    return {Signature("crash", str(code)): Finding(said, 0)}
