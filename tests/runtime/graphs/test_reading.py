import gzip
import json

import pytest
from graph_files import content, read_text, refusal

from graft.runtime.errors import GraftError
from graft.runtime.graphs.graph import GraphSource
from graft.runtime.graphs.reading import read_graph


def test_several_files_make_one_graph(project):
    graph = read_graph([project.write("a.txt", "1 2\n"), project.write("b.csv", "2,x,0.5\n")])
    assert list(graph.edges()) == [("1", "2", 1.0), ("2", "x", 0.5)]


def test_a_source_reads_the_same_graph_and_notices_a_change(project):
    values = project.write("start.tsv", "1\t4\n")
    graph = read_text(project.folder, "x,1,2\n", columns="2,3", undirected=True, values=values)
    source = GraphSource.from_json(json.loads(json.dumps(graph.source.to_json())))
    assert source == graph.source
    assert content(source.read()) == content(graph)
    values.write_text("1\t5\n")
    with pytest.raises(GraftError, match=r"start\.tsv has changed"):
        source.read()


def test_missing_files_and_unknown_formats(tmp_path):
    with pytest.raises(GraftError, match="no such file"):
        read_graph(tmp_path / "absent.txt")
    with pytest.raises(GraftError, match="folder is empty"):
        read_graph(tmp_path)
    assert "Choose one of edges, adjacency" in refusal(tmp_path, "1 2\n", format="dot")


def test_standard_input_and_light_imports(project):
    (project.folder / "in.gz").write_bytes(gzip.compress(b"source,target\n1,2\n"))
    script = """import sys
from graft.runtime.graphs.reading import read_graph
graph = read_graph("-")
print(list(graph.edges()), graph.source)
print({"pyarrow", "pandas", "scipy", "networkx", "llvmlite"} & set(sys.modules))
open("large.txt", "w").write("1 2 0.5\\n" * 300_000)
print(read_graph("large.txt").num_edges, "pandas" in sys.modules)
"""
    with (project.folder / "in.gz").open("rb") as piped:
        done = project.python("-c", script, stdin=piped)
    assert done.stdout == "[(1, 2)] None\nset()\n300000 False\n"


def test_values_match_text_ids_and_may_add_vertices(project):
    values = project.write("start.txt", "7 0.5\n8 Infinity\n")
    graph = read_text(project.folder, "a 7\n7 z\n", values=values)
    assert graph.values == {"7": 0.5, "8": float("inf")}
    assert (graph.ids.tolist(), list(graph.edges())) == (
        ["7", "8", "a", "z"],
        [("7", "z"), ("a", "7")],
    )
    assert "no value for 2 vertices" in graph.notes[-2] and "added 1 vertex" in graph.notes[-1]
    assert "none of its ids" in refusal(project.folder, "1 2\n", values=values)
