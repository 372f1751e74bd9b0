"""The short cuts that keep hubs, floods of failures and containers cheap change no answer."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graft
from graft.plugins.jobs import planning
from graft.runtime.bsp import inboxes, transcribing
from graft.runtime.graphs.generators import star
from graft.runtime.state import read_only
from graft.runtime.values.layouts import Layout, copied
from graft.runtime.values.shapes import ANYTHING
from graft.testing import run_vertex

STEPS = st.tuples(st.sampled_from(["add", "set", "remove", "look"]), st.integers(0, 5))


@given(st.lists(st.integers(0, 5), max_size=8), st.lists(STEPS, max_size=25))
def test_a_vertex_edits_its_edges_as_a_list_would_and_each_look_stays_as_it_was(targets, steps):
    model, looks = [(target, 0) for target in targets], []

    class Edits(graft.Computation):
        def compute(self, vertex, messages):
            for value, (action, target) in enumerate(steps, 1):
                if action == "add":
                    vertex.add_edge(target, value)
                    model.append((target, value))
                elif action == "set":
                    vertex.set_edge_value(target, value)
                    model[:] = [(to, value if to == target else old) for to, old in model]
                elif action == "remove":
                    vertex.remove_edges(target)
                    model[:] = [edge for edge in model if edge[0] != target]
                else:
                    looks.append((vertex.edges, model.copy()))
                    for at in (0, -1, -(target % len(model))) if model else ():
                        assert vertex.edges[at] == model[at]

    assert run_vertex(Edits, vertex_id=9, edges=model.copy()).edges == model
    assert all(len(look) == len(then) and list(look) == then for look, then in looks)


class Prunes(graft.Computation[int, float, int]):
    def compute(self, vertex, messages):
        while len(vertex.edges) > 1:
            vertex.remove_edges(vertex.edges[0].target)
        vertex.vote_to_halt()


def test_a_kernel_leaves_a_hub_that_it_would_sweep_again_and_again_to_python():
    result = graft.run(Prunes, star(2000), engine="compiled")
    assert result.to_json()["num_handed_back"] == 1
    assert [edge[1] for edge in result.graph.edges() if edge[0] == 0] == [1999]


class Floods(graft.Computation[int, None, int]):
    aggregators = {"ids": graft.Aggregator(graft.SUM, 0)}

    def compute(self, vertex, messages):
        vertex.set_value(vertex.id)
        vertex.aggregate("ids", vertex.id)
        vertex.send_message(0, -vertex.id)
        if vertex.id == 250:
            raise KeyError(vertex.id)
        if vertex.id % 3:
            raise ValueError(vertex.id)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"workers": 2}, {"engine": "compiled"}])
def test_past_the_cap_failures_are_counted_and_a_new_sort_is_kept_whole(options):
    debug = graft.DebugConfig(max_captures=10, message_constraint=lambda m, *_: m > -200)
    result = graft.run(Floods, star(300), debug, **options)
    facts = result.to_json()
    assert (facts["num_exceptions"], facts["num_violations"], facts["capped"]) == (200, 100, True)
    assert [each.vertex for each in result.captures] == [1, 2, 4, 5, 7, 8, 10, 11, 13, 14, 200, 250]
    for capture in result.captures:
        vertex, raised = capture.vertex, capture.exception
        assert raised.traceback.endswith(f"{raised.type}: {vertex}\n")
        assert (capture.value_after, capture.aggregators["written"]) == (vertex, {"ids": [vertex]})
        assert [each.message for each in capture.outgoing] == [-vertex]
        assert len(capture.violations) == (vertex >= 200)
    assert [result.values[vertex] for vertex in (2, 3)] == [0, 3]


class Negative(graft.Computation[int, None, int]):
    def compute(self, vertex, messages):
        if vertex.superstep == 0 and vertex.id == 0:
            vertex.send_message_to_all_edges(-1)
            vertex.send_message(1, -2)
        vertex.vote_to_halt()


@pytest.mark.parametrize("engine", ["python", "compiled"])
def test_a_hub_keeps_its_first_violations_at_each_line_and_all_are_counted(monkeypatch, engine):
    monkeypatch.setattr(transcribing, "_MOST_VIOLATIONS", 3)
    debug = graft.DebugConfig(message_constraint=lambda message, *_: message >= 0)
    result = graft.run(Negative, star(10), debug, engine=engine)
    (capture,) = result.captures
    broken = [(each.target, each.message) for each in capture.violations]
    assert broken == [(1, -1), (2, -1), (3, -1), (1, -2)]
    assert result.to_json()["num_violations"] == len(capture.outgoing) == 10


class AllBad(graft.MapReduce):
    def mapper(self, key, line):
        yield line, -1
        if line == "30":
            yield line, -2


@pytest.mark.parametrize(
    ("cap", "kept"), [(45, [1, 2, 3, 4, 20, 30]), (60, [*range(1, 7), 20, 30]), (0, range(1, 41))]
)
def test_a_flood_of_one_violation_hides_no_other_and_no_chosen_call(
    tmp_path, monkeypatch, cap, kept
):
    monkeypatch.setattr(planning, "_FEWEST_ALIKE", 4)
    (tmp_path / "lines").write_text("".join(f"{n}\n" for n in range(1, 41)))
    debug = graft.DebugConfig(
        vertices=["20"], max_captures=cap, output_constraint=lambda key, value: value > 0
    )
    result = graft.run_job(AllBad, tmp_path / "lines", debug)
    assert [each.input_line for each in result.captures] == list(kept)
    assert (result.to_json()["num_violations"], result.to_json()["capped"]) == (41, cap > 0)


def spoil(message):
    match message:
        case np.ndarray():
            message += 1
        case [list() as inner] | {"inner": inner}:
            inner.append(1)
        case _:
            message.clear()


MESSAGES = [[1, 2], {1: 2}, {1, 2}, [(1, 2)], [[0]], ([0],), {"inner": [0]}, np.zeros((2, 2))]
MESSAGES += [Counter("ab"), defaultdict(int, a=1)]


@pytest.mark.parametrize("sent", MESSAGES, ids=repr)
def test_no_receiver_of_a_broadcast_sees_what_another_did_to_it(sent):
    class Spoils(graft.Computation):
        def compute(self, vertex, messages):
            if vertex.superstep == 0 and vertex.id == 0:
                vertex.send_message_to_all_edges(sent)
            for message in messages:
                vertex.set_value(repr(message))
                spoil(message)
            vertex.vote_to_halt()

    assert [*graft.run(Spoils, star(4)).values.values()] == [None, *[repr(sent)] * 3]


BROADCASTER = """
import numpy as np
import graft

HALF = slice(0, 1)
{before}

class Program(graft.Computation):
    def compute(self, vertex, messages):
        if vertex.superstep == 0 and vertex.id == 0:
            vertex.send_message_to_all_edges({sent})
        if vertex.superstep:
            vertex.set_value(repr(messages[0]))
            for m in messages:
                {body}
        vertex.vote_to_halt()
"""
ADOPTS = "class Sum:\n def __iadd__(self, m): m.append(1)\n def union(self, m): m.append(1)"


def broadcaster(tmp_path, sent, body, before=""):
    file = tmp_path / "broadcaster.py"
    file.write_text(BROADCASTER.format(sent=sent, body=body, before=before))
    scope = {"__name__": "broadcaster"}
    exec(compile(file.read_text(), file, "exec"), scope)
    return scope["Program"]


@pytest.mark.parametrize(
    ("sent", "body", "before"),
    [
        ("[1]", "m += [2]", ""),
        ("[1]", "m[0] += 1", ""),
        ("[1]", "other = m or []; other.clear()", ""),
        ("[1]", "min(messages).clear()", ""),
        ("[1]", "[*messages][0].clear()", ""),
        ("[1]", "vertex.set_value(m); vertex.value.clear(); vertex.set_value('[1]')", ""),
        ("[1]", "locals()['m'].clear()", ""),
        ("[1]", "len(m)", "def len(m): m.clear()"),
        ("[1]", "len = list.clear; len(m)", ""),
        ("[1]", "total = Sum(); total += m", ADOPTS),
        ("[1]", "Sum().union(*messages)", ADOPTS),
        ("[[1]]", "[*m][0].clear()", ""),
        ("{1: [1]}", "own = {}; own.update(m); own[1].clear()", ""),
        ("np.zeros(2)", "part = m[HALF]; part += 1", ""),
        ("np.zeros(2)", "np.add(m, 1, out=m)", ""),
        ("np.zeros((2, 2))", "row = m[0]; row += 1", ""),
    ],
)
def test_a_message_is_not_shared_with_code_that_may_change_it(
    tmp_path, monkeypatch, sent, body, before
):
    monkeypatch.setattr(inboxes, "_WORTH_A_PROOF", 1)
    values = graft.run(broadcaster(tmp_path, sent, body, before), star(4)).values
    assert [*values.values()] == [None, *[repr(eval(sent))] * 3]


@pytest.mark.parametrize(
    ("sent", "body"),
    [
        ("[1]", "longer = [*m, m[0]]"),
        ("{1: [2]}", "vertex.send_message_to_all_edges(m[1] + [3]) if 5 in m else None"),
        ("{1}", "vertex.value.update(m) if not m else set().union(*messages)"),
        ("np.zeros(2)", "mean = sum(messages) / len(messages)"),
    ],
)
def test_a_message_that_is_only_read_is_not_copied(tmp_path, monkeypatch, sent, body):
    monkeypatch.setattr(inboxes, "_WORTH_A_PROOF", 1)
    monkeypatch.setattr(read_only, "_users_names", set)  # Other tests define `update`.
    layout = Layout(ANYTHING)
    delivered = inboxes.Inboxes(layout, broadcaster(tmp_path, sent, body)())
    delivered.note_sends([None], [])
    (first,), (second,) = delivered.of(layout.column([eval(sent)] * 2), [0, 1, 2], 1)
    assert first is second and repr(first) == repr(eval(sent))


def test_arrays_that_are_loaded_together_keep_their_own_types_and_memory():
    layout, ones = Layout(ANYTHING), np.ones((2, 3), "f4")
    for arrays in ([ones, ones * 2], [ones, ones.astype("i4")], [ones, ones.reshape(3, 2)]):
        loaded = layout.unpack(layout.column(arrays))
        assert list(map(repr, loaded)) == list(map(repr, arrays))
        assert all(each.flags.carray for each in loaded) and not np.shares_memory(*loaded)


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f4", "c16", ">i4", "U2", "O"])
@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 3)])
def test_a_sealed_array_comes_back_as_it_was(dtype, shape):
    for array in (np.ones(shape, dtype), np.ones(shape, dtype).T):
        copy = copied(array)
        assert (copy.dtype, copy.shape, copy.tolist()) == (dtype, array.shape, array.tolist())
        assert copy.flags.writeable and not np.shares_memory(copy, array)


@pytest.mark.parametrize("index", ["WINDOW", "...", "None"])
def test_a_write_through_a_view_of_an_aggregated_array_stays_in_its_call(project, index):
    project.write("g.txt", "1 2\n2 3\n")
    project.write(
        "views.py",
        f"""
        import graft
        import numpy as np

        WINDOW = slice(0, 2)

        class Views(graft.Computation):
            aggregators = {{"table": graft.Aggregator(np.add, np.zeros(100_000))}}

            def compute(self, vertex, messages):
                part = vertex.aggregated("table")[{index}]
                part[0] += 1
                vertex.set_value(float(part.max()))
                vertex.vote_to_halt()
        """,
    )
    project.graft("run", "views.py", "g.txt", "-o", "out.tsv")
    assert (project.folder / "out.tsv").read_text().split()[1::2] == ["1.0"] * 3
