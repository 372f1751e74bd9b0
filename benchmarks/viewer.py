"""The viewer on a million captures: from the key press in Chromium to the painted answer."""

import shutil
import statistics

from playwright.sync_api import sync_playwright

from benchmarks.captures import CAPTURES, traces
from benchmarks.timing import row, table, timed
from graft.viewer.server import Viewer

SEARCHES = [
    ("id", "{id}"),
    ("neighbor", "{id}"),
    ("value", "> 0.999"),
    ("sent", "0.1234"),
    ("received", "< 0.001"),
    ("any", "{id}"),
]
PAINTED = """async () => {
    do await new Promise(requestAnimationFrame);
    while (document.body.getAttribute("aria-busy") !== "false");
}"""


def _use(page, url, supersteps, ids, repeats):
    """The seconds that each thing a user does took, each time. First uses are included."""

    def answered(action, *arguments):
        return timed(action, *arguments)() + timed(page.evaluate, PAINTED)()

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


def viewing(scale):
    cases = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, events, trace, _ in traces(scale):
            with Viewer(trace, runs=trace.with_name("none")) as viewer:
                page = browser.new_page(viewport={"width": 1280, "height": 800})
                ids, repeats = events[0].calls.vertices, 1 if scale.quick else 5
                cases[name] = _use(page, viewer.url, len(events), ids, repeats)
                page.close()
    table(f"The viewer on {scale.of(CAPTURES):,} captures: median (worst) ms", "Action", *cases)
    for action in cases[name]:
        taken = [times[action] for times in cases.values()]
        row(action, *(f"{statistics.median(t) * 1e3:.0f} ({max(t) * 1e3:.0f})" for t in taken))
