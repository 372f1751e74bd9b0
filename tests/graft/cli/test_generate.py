from graft.runtime.graphs.reading import read_graph


def test_generates_and_then_weights_a_graph(project):
    done = project.graft("generate", "bipartite", "--vertices", 200, "-o", "plain.txt.gz")
    assert "200 vertices, 600 edges" in done.stdout
    project.graft("generate", "--from", "plain.txt.gz", "--asymmetric", 0.1, "-o", "weighted.csv")
    weight = {(u, v): w for u, v, w in read_graph(project.folder / "weighted.csv").edges()}
    assert sum(weight[u, v] != weight[v, u] for u, v in weight) == 60


def test_a_wrong_request_gets_one_line(project):
    done = project.graft("generate", "path", "--weights", "heavy", "-o", "g.txt", status=2)
    assert "LOW:HIGH" in done.stderr and done.stderr.count("\n") == 1
    assert not (project.folder / "g.txt").exists()
