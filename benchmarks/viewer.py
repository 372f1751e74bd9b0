"""A million captures: how long they take to write, and the viewer to step through and search.

    python benchmarks/viewer.py [--captures N] [--repeats N] [--case NAME]

The captures are made as columns, as an engine hands them over, so that no engine's time is in the
figures. Viewer times run from the key press in Chromium to the painted answer.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from playwright.sync_api import sync_playwright

from graft.plugins.trace.writer import TraceWriter
from graft.runtime.arrays import object_array, offsets_of
from graft.runtime.events import Calls, EdgeLists, Events, Lists, Sent, Site
from graft.runtime.layouts import Layout, Layouts
from graft.runtime.shapes import shape_of
from graft.runtime.watch import Reason
from graft.viewer.server import Viewer

# The number of supersteps, the declared type of values and messages, and whether ids are text.
CASES = {
    "floats, 2 supersteps": (2, float, False),
    "floats, 10 supersteps": (10, float, False),
    "floats, 1000 supersteps": (1000, float, False),
    "undeclared, text ids, 10 supersteps": (10, Any, True),
}
SEARCHES = [
    ("id", "{id}"),
    ("neighbor", "{id}"),
    ("value", "> 0.999"),
    ("sent", "0.1234"),
    ("received", "< 0.001"),
    ("any", "{id}"),
]
IDLE = "body[aria-busy=false]"


def events_of(captures, supersteps, layout, text_ids):
    """Every vertex captured in every superstep, on a graph with hubs and 8 edges a vertex."""
    random, count = np.random.default_rng(0), captures // supersteps
    ids = object_array([f"v{n:07}" for n in range(count)]) if text_ids else np.arange(count)
    degrees = np.bincount((random.random(8 * count) ** 4 * count).astype(int), minlength=count)
    targets, each = ids[random.integers(count, size=8 * count)], np.arange(count + 1)
    edges = EdgeLists(ids, offsets_of(degrees), targets, np.ones(8 * count))
    unchanged = EdgeLists(ids[:0], each[:1], ids[:0], np.ones(0))

    def column():
        return random.random(count).astype(layout.dtype)

    for superstep in range(supersteps):
        calls = Calls(
            vertices=ids,
            reasons=np.full(count, Reason.ALL_ACTIVE),
            ran=np.ones(count, bool),
            before=column(),
            after=column(),
            halted=np.zeros(count, bool),
            incoming=Lists(each, column()),
            sent=Sent(each, np.ones(count, bool), ids, column(), np.zeros(count, np.int32)),
            sites=[Site("program.py", 1)],
            aggregated={},
            edges=unchanged if superstep else edges,
            notes={},
        )
        yield Events(superstep, count, 8 * count, {}, None, count, 8 * count, calls=calls)


def write_trace(folder, layout, events):
    layouts = Layouts(layout, Layout(shape_of(float)), layout)
    writer = TraceWriter(folder, {}, {}, layouts, ())
    for each in events:
        writer(each)
    writer.close("finished")


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def writing(folder, layout, events, repeats):
    """Graft's time over pyarrow's, with its defaults, for the same tables. Runs alternate."""
    trace = folder / "trace"
    write_trace(trace, layout, events)
    tables = {part.parent.name: pq.read_table(part.parent) for part in trace.glob("*/*0.parquet")}

    def with_pyarrow():
        for name, table in tables.items():
            pq.write_table(table, folder / f"{name}.parquet")

    pairs = [
        (seconds(write_trace, trace, layout, events), seconds(with_pyarrow)) for _ in range(repeats)
    ]
    ratios = sorted(ours / theirs for ours, theirs in pairs)
    return (
        f"{statistics.median(ours for ours, _ in pairs):.2f} s, {statistics.median(ratios):.2f}x "
        f"pyarrow ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    )


def viewing(page, url, supersteps, ids, repeats):
    """The seconds that each thing a user does took, each time. First uses are included."""

    def answered(action, *arguments):
        return seconds(
            lambda: (
                action(*arguments),
                page.wait_for_function(f"document.querySelector('{IDLE}')"),
            )
        )

    times = {"open the page": [answered(page.goto, f"{url}&superstep=0&vertex={ids[0]}")]}
    for key, view in (("1", "graph"), ("2", "table")):
        times[f"switch to the {view}"] = [answered(page.keyboard.press, key)]
        for turn in range(2 * repeats):
            forwards = turn // min(supersteps - 1, repeats) % 2 == 0
            step = answered(page.keyboard.press, "ArrowRight" if forwards else "ArrowLeft")
            times.setdefault(f"step in the {view}", []).append(step)
    times["widen to all supersteps"] = [answered(page.select_option, "#scope", "run")]
    for where, text in SEARCHES:
        for vertex in ids[1 : repeats + 1]:
            answered(page.fill, "#search", "")
            answered(page.select_option, "#where", where)
            search = answered(page.fill, "#search", text.format(id=vertex))
            times.setdefault(f"search {where}: {text}", []).append(search)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--captures", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--case", default="", help="only the cases whose name has this in it")
    options = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, (supersteps, declared, text_ids) in CASES.items():
            if options.case not in name:
                continue
            layout = Layout(shape_of(declared))
            events = list(events_of(options.captures, supersteps, layout, text_ids))
            with tempfile.TemporaryDirectory() as temporary:
                folder = Path(temporary)
                print(f"\n{options.captures:,} captures: {name}")
                print(f"  writing: {writing(folder, layout, events, options.repeats)}", flush=True)
                with Viewer(folder / "trace", runs=folder / "none") as viewer:
                    page = browser.new_page(viewport={"width": 1280, "height": 800})
                    ids = events[0].calls.vertices
                    times = viewing(page, viewer.url, supersteps, ids, options.repeats)
                    page.close()
            print(f"  {'ms':<28}{'median':>7}{'worst':>7}")
            for what, taken in times.items():
                print(f"  {what:<28}{statistics.median(taken) * 1000:7.0f}{max(taken) * 1000:7.0f}")


if __name__ == "__main__":
    main()
