import ast
import os
import shutil
import zipfile
from pathlib import Path

import pytest

import graft

ROOT = Path(__file__).resolve().parents[2]
LAYERS = ("runtime", "plugins", "instrument", "reproducer")
NOT_SOURCE = shutil.ignore_patterns("__pycache__", "*.egg-info")


@pytest.mark.slow
def test_the_wheel_holds_every_file_under_graft_and_its_demo_runs(project):
    checkout = project.folder / "checkout"
    for folder in ("graft", *LAYERS):
        shutil.copytree(ROOT / folder, checkout / folder, symlinks=True, ignore=NOT_SOURCE)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, checkout)
    expected = {
        os.path.relpath(os.path.join(folder, name), checkout)
        for folder, _, names in os.walk(checkout / "graft", followlinks=True)
        for name in names
    }
    project.python("-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", checkout)
    with zipfile.ZipFile(next(project.folder.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
        wheel.extractall(project.folder / "site-packages")
    shutil.rmtree(checkout)
    installed = os.environ | {"PYTHONPATH": str(project.folder / "site-packages")}
    code = "import graft.runtime as layer; print(layer.__file__)"
    assert str(project.folder) in project.python("-P", "-c", code, env=installed).stdout
    shown = project.graft("demo", env=installed).stdout
    assert "1 failed" in shown and "1 passed" in shown


@pytest.mark.slow
def test_a_separately_installed_plugin_adds_a_checker_and_a_sink(project):
    project.write(
        "extra/pyproject.toml",
        """
        [project]
        name = "graft-small"
        version = "1"
        entry-points.graft = { small = "graft_small" }
        """,
    )
    project.write(
        "extra/graft_small.py",
        """
        import graft

        class Small:
            def value_constraint(self, value, vertex_id, superstep):
                return value < 0.4

        class Teller:
            def write(self, captures):
                for capture in captures:
                    print("sunk", capture.vertex, capture.superstep)

            def close(self):
                print("closed")

        @graft.hookimpl
        def graft_checkers():
            return [Small()]

        @graft.hookimpl
        def graft_sinks():
            return [Teller()]
        """,
    )
    offline = "--no-index", "--no-build-isolation", "--no-deps"
    project.python("-m", "pip", "install", *offline, "--target", "installed", "./extra")
    project.write("g.txt", "1 2\n")
    environment = os.environ | {"PYTHONPATH": str(project.folder / "installed")}
    done = project.graft("run", "graft.examples.pagerank", "g.txt", env=environment, status=1)
    for part in ("Small.value_constraint", "sunk 1 0\n", "closed\n"):
        assert part in done.stdout


@pytest.mark.parametrize("code", ["import graft", "import graft.cli.main as m; m.command_line()"])
def test_starting_loads_no_heavy_library(project, code):
    done = project.python("-P", "-c", f"{code}; import sys; print(*sys.modules)")
    heavy = {
        "numpy",
        "llvmlite",
        "pyarrow",
        "libcst",
        "rich",
        "jinja2",
        "dash",
        "scipy",
        "networkx",
    }
    assert not heavy & set(done.stdout.split())


def test_public_names_load_and_type_checkers_see_them():
    tree = ast.parse(Path(graft.__file__).read_text())
    imports = [n for n in ast.walk(tree) if isinstance(n, ast.ImportFrom) and n.module != "typing"]
    assert sorted(alias.name for node in imports for alias in node.names) == sorted(graft.__all__)
    assert all(getattr(graft, name) is not None for name in graft.__all__)


def test_a_small_healthy_run_loads_no_pool_no_job_and_no_reader_of_traces(project):
    (project.folder / "g.txt").write_text("0 1\n1 2\n")
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    said = project.graft("run", "graft.examples.bfs", "g.txt", env=environment).stderr
    loaded = {line.rpartition("|")[2].strip() for line in said.splitlines()}
    assert "graft.runtime.bsp.loop" in loaded
    assert not loaded & {"multiprocessing", "graft.plugins.captures", "graft.plugins.jobs.captures"}
