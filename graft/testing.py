"""Call one piece of a program by hand. Generated tests import only this."""

from graft.instrument.loading import load_module
from graft.plugins.checkers import is_finite
from graft.plugins.encoding import same
from graft.reproducer.calling import MasterOutcome, VertexOutcome, run_master, run_vertex
from graft.reproducer.graph_testing import run_graph
from graft.reproducer.jobs.testing import run_combiner, run_lines, run_mapper, run_reducer
from graft.reproducer.rebuilding import rebuild

__all__ = [
    "MasterOutcome",
    "VertexOutcome",
    "is_finite",
    "load_module",
    "rebuild",
    "run_combiner",
    "run_graph",
    "run_lines",
    "run_mapper",
    "run_master",
    "run_reducer",
    "run_vertex",
    "same",
]
