"""The candidates of one execution, run side by side on a cluster."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from graft.instrument.cluster.shipping import Shipment
from graft.reproducer.minimize.graphs.trials import Findings, Trial, TrialHost, TrialPool
from graft.runtime import forking
from graft.runtime.cluster.connecting import connected
from graft.runtime.cluster.farm import Farm
from graft.runtime.graphs.graph import Graph
from graft.runtime.parcels import Parcel
from graft.runtime.processes import Worker
from graft.runtime.progress import Progress

_POLL_SECONDS = 0.1


class ClusterTrialPool(TrialPool):
    def __init__(self, trial: Trial, cluster: Any) -> None:
        self._cluster = cluster
        super().__init__(trial)

    def _start(self, trial: Trial, workers: int | None) -> None:
        shipment = Shipment(trial, type(trial.program), rewrite=True)
        with ExitStack() as stack:
            cluster = stack.enter_context(connected(self._cluster, workers))
            self._farm = Farm(cluster, functools.partial(_TrialServer, shipment))
            stack.enter_context(closing(self._farm))
            self._held = stack.pop_all()

    def run(
        self, graphs: Iterable[Graph], progress: Progress, max_supersteps: int, **changes: Any
    ) -> list[Findings]:
        changes["settings"] = replace(self._settings, max_supersteps=max_supersteps)
        answers: dict[int, Findings] = {}
        requests = enumerate(Parcel((changes, graph)) for graph in graphs)

        def tick() -> None:
            progress("Running candidates", len(answers))

        for (number, _), findings in self._farm.run(requests, lambda _: True, tick):
            answers[number] = findings
        return [answers[number] for number in range(len(answers))]

    def close(self) -> None:
        self._held.close()


def _host(shipment: Shipment) -> Callable[[Parcel], Findings]:
    host = TrialHost(shipment.open_for_good(), forking.CAN_FORK)
    return lambda request: host(request.open())


class _TrialServer:
    def __init__(self, shipment: Shipment) -> None:
        self._make_host = functools.partial(_host, shipment)
        self._child: Worker | None = None

    def __call__(self, request: tuple[int, Parcel], is_wanted: Callable[[], bool]) -> Any:
        child = self._child = self._child or Worker(self._make_host)
        child.send(request[1])
        while is_wanted() and not child.connection.poll(_POLL_SECONDS):
            continue
        answer = child.receive() if is_wanted() else None
        if answer is None or not forking.CAN_FORK:
            self.close()
        return answer

    def close(self) -> None:
        if self._child is not None:
            self._child.close()
            self._child = None
