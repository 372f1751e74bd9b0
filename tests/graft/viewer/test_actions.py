import pytest
from recorded_runs import record

from graft.viewer.actions import perform
from graft.viewer.state import State, key_vertex, vertex_key


@pytest.mark.parametrize(
    "vertex", [7, "7", 2**70, "", '"', '"é\\', "a\nb", "\ud83d\ude00", "\0\U0001f600"]
)
def test_an_id_comes_back_from_its_key(vertex):
    assert key_vertex(vertex_key(vertex)) == vertex


def test_a_call_that_crashed_has_a_test_though_no_lines(project):
    source = """
        import os
        class Exits(graft.Computation):
            def compute(self, vertex, messages): vertex.id == 2 and os._exit(3)
    """
    trace = record(project, source, options={"workers": 2})
    answer = perform("vertex", trace, State(vertex="2", superstep=0), {})
    assert "vertex_id=2" in answer["text"]
    assert "took its process down" in answer["html"]
