"""The semantics as a plain loop over dicts and lists. It shares no code with the engine."""

import copy
import functools
from types import SimpleNamespace

import graft


def id_order(vertex_id):
    return isinstance(vertex_id, str), vertex_id


class ReferenceVertex:
    def __init__(self, run, vertex_id):
        self._run = run
        self.id = vertex_id
        self.value = run.values[vertex_id]
        self.edges = tuple(run.edges[vertex_id])
        self.superstep = run.supersteps
        self.total_vertices, self.total_edges = run.totals
        self.halted = False

    def aggregated(self, name):
        return self._run.aggregators[name]

    def set_value(self, value):
        self.value = value

    def send_message(self, target, message):
        self._run.sent.append((self.id, target, copy.deepcopy(message)))

    def send_message_to_all_edges(self, message):
        for edge in self.edges:
            self.send_message(edge.target, message)

    def aggregate(self, name, value):
        self._run.given.setdefault(name, []).append(value)

    def vote_to_halt(self):
        self.halted = True

    def add_edge(self, target, value):
        self.edges += (graft.Edge(target, value),)

    def set_edge_value(self, target, value):
        self.edges = tuple(e._replace(value=value) if e.target == target else e for e in self.edges)

    def remove_edges(self, target):
        self.edges = tuple(edge for edge in self.edges if edge.target != target)

    def __getattr__(self, name):
        return lambda *arguments: self._run.requests.append((name, arguments))


class ReferenceRun:
    """`calls` maps (superstep, id) to what the call was given and what it did.

    It is for graphs of less than one block of vertices.
    """

    def __init__(self, program, vertices, edges, max_supersteps):
        self.program = program
        self.values = {v: program.initial_value(v) for v in vertices}
        self.edges = {v: [] for v in vertices}
        for source, target, weight in edges:
            self.edges[source].append(graft.Edge(target, weight))
        self.aggregators = {name: each.initial for name, each in program.aggregators.items()}
        self.supersteps, self.calls, self.barriers = 0, {}, []
        self.awake, self.inbox, master_state = set(vertices), {}, {}
        while self.awake and self.supersteps < max_supersteps:
            self.totals = len(self.values), sum(map(len, self.edges.values()))
            if self._master_halts(master_state):
                break
            self._superstep()
            self.supersteps += 1

    def _master_halts(self, state):
        halts = []
        self.program.master_compute(
            SimpleNamespace(
                superstep=self.supersteps,
                total_vertices=self.totals[0],
                total_edges=self.totals[1],
                state=state,
                aggregated=self.aggregators.__getitem__,
                set_aggregated=self.aggregators.__setitem__,
                halt=lambda: halts.append(True),
            )
        )
        return bool(halts)

    def _superstep(self):
        self.sent, self.given, self.requests = [], {}, []
        for vertex_id in sorted(self.awake, key=id_order):
            vertex, messages = ReferenceVertex(self, vertex_id), self.inbox.get(vertex_id, [])
            given, first = (
                copy.deepcopy((vertex.value, list(vertex.edges), messages)),
                len(self.sent),
            )
            self.program.compute(vertex, messages)
            self.values[vertex_id], self.edges[vertex_id] = vertex.value, list(vertex.edges)
            done = vertex.value, [send[1:] for send in self.sent[first:]], vertex.halted
            self.calls[self.supersteps, vertex_id] = given + copy.deepcopy(done)
            if vertex.halted:
                self.awake.remove(vertex_id)
        for name, each in self.program.aggregators.items():
            total = self.aggregators[name] if each.persistent else each.initial
            if name in self.given:
                total = each.reduce(total, functools.reduce(each.reduce, self.given[name]))
            self.aggregators[name] = total
        self._mutate()
        self.barriers.append(copy.deepcopy((self.values, self.edges, self.sent)))
        self.inbox = {}
        for _, target, message in self.sent:
            self.inbox.setdefault(target, []).append(message)
        if combiner := type(self.program).combiner:
            self.inbox = {v: [functools.reduce(combiner, got)] for v, got in self.inbox.items()}
        self.awake |= set(self.inbox)

    def _asked(self, action):
        return [arguments for name, arguments in self.requests if name == f"request_{action}"]

    def _create(self, vertex_id, value):
        if vertex_id not in self.values:
            self.values[vertex_id], self.edges[vertex_id] = copy.deepcopy(value), []
            self.awake.add(vertex_id)

    def _mutate(self):
        for source, target in self._asked("remove_edges"):
            if source in self.edges:
                self.edges[source] = [e for e in self.edges[source] if e.target != target]
        for (vertex_id,) in self._asked("remove_vertex"):
            if vertex_id in self.values:
                del self.values[vertex_id], self.edges[vertex_id]
                self.awake.discard(vertex_id)
        for vertex_id, value in self._asked("add_vertex"):
            self._create(vertex_id, value)
        for vertex_id in [s[1] for s in self.sent] + [e[0] for e in self._asked("add_edge")]:
            self._create(vertex_id, self.program.initial_value(vertex_id))
        for source, target, value in self._asked("add_edge"):
            self.edges[source].append(graft.Edge(target, value))
