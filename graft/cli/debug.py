"""graft debug"""

from graft.cli import selecting


def debug(
    trace: selecting.TraceArgument = None,
    vertex: selecting.Vertex = None,
    superstep: selecting.Superstep = None,
    master: selecting.Master = False,
    key: selecting.Key = None,
    line: selecting.InputLine = None,
) -> None:
    """Open pdb on the first line of one call. Default: the run's first failure."""
    from graft.cli.progress import progress_display
    from graft.plugins.trace.reader import Trace
    from graft.plugins.trace.store import Store
    from graft.reproducer.replay import debugging
    from graft.reproducer.replay.jobs import debug_job

    store = Store.open(selecting.named_or_latest(trace))
    call = {"vertex": vertex, "superstep": superstep, "master": master}
    selecting.require_fitting(store.kind, {**call}, {"key": key, "line": line})
    if store.kind == "job":
        debug_job(store, key, line)
        return
    opened = Trace(store)
    chosen = None if vertex is None else opened.vertex_id(vertex)
    with progress_display() as progress:
        debugging.debug(opened, chosen, superstep, master=master, progress=progress)
