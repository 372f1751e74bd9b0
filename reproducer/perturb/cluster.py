"""Perturbs a vertex program on a cluster: each variation is a task, on the whole graph.

A variation stands for what another engine may do. Sharing the graph out would add this cluster's
own order of folding to every one of them, and to the run that they are compared with.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from graft.instrument.launch.cluster.shipping import Shipment
from graft.reproducer.perturb.graphs import GraphPerturber, VertexDifference, variations_of
from graft.runtime.bsp.definition import Definition
from graft.runtime.cluster.connecting import Cluster
from graft.runtime.cluster.task_runner import ClusterRunner
from graft.runtime.errors import WorkerDied
from graft.runtime.graphs.graph import Graph
from graft.runtime.process.heartbeat import Heartbeat
from graft.runtime.process.losses import describe_death
from graft.runtime.process.task_runner import Lost
from graft.runtime.progress import Progress, silent


class RemoteGraphPerturber:
    def __init__(
        self,
        program: Any,
        data: Graph,
        debug: object,
        plugins: Sequence[object],
        stack: ExitStack,
        *,
        cluster: Cluster,
        progress: Progress = silent,
        **options: Any,
    ) -> None:
        program = program() if isinstance(program, type) else program
        self.variations = [each.name for each in variations_of(Definition(program))]
        options |= {"workers": 1, "notify": silent}
        shipment = Shipment(((program, data, debug, plugins), options), type(program), rewrite=True)
        runner = ClusterRunner(cluster, functools.partial(_Host, shipment))
        self._runner, self._progress = stack.enter_context(closing(runner)), progress
        self._found: dict[str, VertexDifference | None] = {}
        self._try(self.variations)

    def difference(self, variation: str) -> VertexDifference | None:
        if variation not in self._found:
            self._try([variation])
        return self._found[variation]

    def _try(self, variations: Iterable[str]) -> None:
        def tick() -> None:
            self._progress("Running variations", len(self._found))

        for variation, answer in self._runner.run(variations, lambda _: True, tick):
            if isinstance(answer, Lost):
                raise WorkerDied(describe_death(f"With {variation}, the run", answer.code))
            self._found[variation] = answer


class _Host:
    is_reusable = True  # as on one machine, where one process makes all the runs

    def __init__(self, shipment: Shipment, scratch: Path) -> None:
        (program, data, debug, plugins), options = shipment.open_for_good()
        self._make = functools.cache(
            functools.partial(GraphPerturber, program, data, debug, plugins, ExitStack(), **options)
        )

    def __call__(self, variation: str, heartbeat: Heartbeat) -> VertexDifference | None:
        return self._make().difference(variation)
