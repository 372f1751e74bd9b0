"""Each fault is injected for real, into a run of the command."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import graft

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sends signals and mounts")

PROGRAM = """
import ctypes, itertools, os, pathlib, re, sys, time
import graft

def fault(kind):
    pathlib.Path("pid.tmp").write_text(str(os.getpid()))
    os.replace("pid.tmp", "pid")
    if kind == "loop":
        while True: pass  # loop
    if kind == "stuck":
        sum(itertools.repeat(1))  # stuck
    if kind == "segfault":
        ctypes.string_at(0)  # segfault
    if kind == "_exit":
        os._exit(0)  # _exit
    if kind == "exit":
        sys.exit(0)  # exit

def add(a, b):
    if os.environ.get("IN_COMBINER"):
        fault(os.environ["IN_COMBINER"])
    return a + b

class Faulty(graft.Computation[int, None, int]):
    kind: str = "none"
    where: str = "compute"
    last: int = 5
    combiner = add

    def initial_value(self, vertex_id):
        if self.where == "initial_value":
            fault(self.kind)
        return 0

    def master_compute(self, master):
        if self.where == "master" and master.superstep == 3:
            fault(self.kind)

    def compute(self, vertex, messages):
        if self.where == "compute" and vertex.superstep == 3 and vertex.id == "v7":
            fault(self.kind)
        vertex.set_value(vertex.value + 1)
        if vertex.superstep < self.last:
            vertex.send_message("v0", 1)
        else:
            vertex.vote_to_halt()
"""


def line_of(kind):
    lines = PROGRAM.lstrip("\n").splitlines()
    return next(at for at, line in enumerate(lines, 1) if line.endswith(f"# {kind}"))


class Run:
    """Its output ends only when every process that it started has."""

    def __init__(self, project, *options, trace="trace", before=(), **environment):
        self.folder, self.trace = project.folder, project.folder / trace
        self.scratch = self.folder / f"tmp-{time.monotonic_ns()}"
        self.scratch.mkdir()
        command = "-P", "-m", "graft", "run", "faulty.py", "ring.txt", "--capture", "v1"
        self.process = subprocess.Popen(
            [*before, sys.executable, *command, *["--trace", trace] * bool(trace), *options],
            cwd=self.folder,
            env=os.environ | {"TMPDIR": str(self.scratch)} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def pid_at_fault(self):
        wait_until((self.folder / "pid").exists)
        return int((self.folder / "pid").read_text())

    def end(self, status):
        try:
            self.stdout, stderr = self.process.communicate(timeout=120)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            raise
        said = self.stdout + stderr
        assert self.process.returncode == status, said
        assert "runtime/" not in said
        wait_until(lambda: not any(self.scratch.iterdir()))
        return said

    def finished(self):
        trace = graft.open_trace(self.trace)
        assert trace.status != "running"
        assert trace.damage is None
        return [each.superstep for each in trace.captures if each.vertex == "v1"]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def start(project):
    project.write("faulty.py", PROGRAM)
    project.write("ring.txt", "".join(f"v{at} v{(at + 1) % 10}\n" for at in range(10)))
    return lambda *options, **more: Run(project, *options, **more)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("loop", ["--timeout", "1"], "ran for more than 1 second"),
        ("stuck", ["--timeout", "1"], "ran for more than 1 second"),
        ("segfault", ["--workers", "2"], "SIGSEGV"),
        ("_exit", ["--workers", "2"], "exited with status 0"),
        ("exit", [], "SystemExit"),
    ],
)
def test_a_lost_call_is_captured_like_an_exception(start, kind, options, cause):
    run = start("--set", f"kind={kind}", *options)
    said = run.end(1)
    assert cause in said
    assert "for vertex 'v7' in superstep 3" in said
    assert ("a call ran past --timeout" in said) == ("--timeout" in options)
    assert ("raised an exception" in said) == (kind == "exit")
    assert kind == "_exit" or f'faulty.py", line {line_of(kind)}' in said
    assert run.finished()[:3] == [0, 1, 2]
    assert graft.open_trace(run.trace).capture("v7", 3).value_before == 3


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "cause"), [("segfault", "SIGSEGV"), ("_exit", "status 0")])
def test_the_supervisor_reports_a_crash_of_its_child(start, kind, cause):
    run = start("--set", f"kind={kind}", "--workers", "1", "--json")
    said = run.end(1)
    assert f"{cause} in compute for vertex 'v7' in superstep 3" in said
    assert kind == "_exit" or f'faulty.py", line {line_of(kind)}' in said
    assert json.loads(run.stdout)["stopped"] == "worker_died"
    assert run.finished() == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("where", "kind"),
    [
        ("master", "loop"),
        ("master", "stuck"),
        ("initial_value", "loop"),
        ("initial_value", "exit"),
        ("combiner", "loop"),
    ],
)
def test_other_code_of_the_user_is_watched_too(start, where, kind):
    options = "--set", f"kind={kind}", "--set", f"where={where}", "--timeout", "1"
    said = start(*options, IN_COMBINER=kind * (where == "combiner")).end(1)
    assert ("SystemExit" if kind == "exit" else "Timeout") in said
    assert f'faulty.py", line {line_of(kind)}' in said


def test_a_killed_worker_is_no_fault_of_the_vertex(start):
    run = start("--set", "kind=stuck", "--workers", "2")
    os.kill(run.pid_at_fault(), signal.SIGKILL)
    assert "A worker process was killed by SIGKILL" in run.end(1)
    assert run.finished() == [0, 1, 2]
    assert not graft.open_trace(run.trace).exceptions


@pytest.mark.parametrize("workers", ["1", "2"])
def test_killing_the_supervisor_ends_even_a_call_stuck_in_c(start, workers):
    run = start("--set", "kind=stuck", "--workers", workers)
    run.pid_at_fault()
    run.process.kill()
    run.end(-signal.SIGKILL)
    assert run.finished() == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 0.013, 0.21])
def test_killing_the_child_at_any_moment_loses_no_finished_superstep(start, delay):
    run = start("--set", "where=master", "--set", "last=10000000", "--workers", "2")
    child = run.pid_at_fault()
    time.sleep(delay)
    os.kill(child, signal.SIGKILL)
    assert "was killed by SIGKILL" in run.end(1)
    supersteps = run.finished()
    assert supersteps == list(range(max(3, len(supersteps))))


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "workers"), [("loop", "1"), ("stuck", "1"), ("stuck", "2")])
def test_ctrl_c(start, kind, workers):
    run = start("--set", f"kind={kind}", "--workers", workers)
    run.pid_at_fault()
    time.sleep(0.2)
    os.killpg(run.process.pid, signal.SIGINT)
    assert "interrupted" in run.end(130).lower()
    assert run.finished() == [0, 1, 2]
    assert graft.open_trace(run.trace).status == "interrupted"


def test_a_second_run_does_not_touch_the_first_ones_trace(start):
    first = start("--set", "kind=loop")
    first.pid_at_fault()
    assert "Another run is writing" in start().end(2)
    first.process.terminate()
    first.end(130)
    assert first.finished() == [0, 1, 2]


def test_two_runs_at_once_each_get_a_trace(start, project):
    for run in [start(trace=""), start(trace="")]:
        run.end(0)
    traces = (project.folder / ".graft" / "runs").iterdir()
    assert [len(graft.open_trace(each).captures) for each in traces] == [6, 6]


def with_small_disk(folder, size, afterwards="true"):
    """A prefix for a command. Only that command sees the mount."""
    mount = f"mount -t tmpfs -o size={size} tmpfs {folder}"
    unshare = "unshare", "--map-root-user", "--mount", "sh", "-c"
    if not shutil.which("unshare") or subprocess.run([*unshare, mount], check=False).returncode:
        pytest.skip("this system does not let a test mount a disk of its own")
    return *unshare, f'{mount}; "$@"; status=$?; {afterwards}; exit $status', "sh"


def test_a_full_disk(start, project):
    (project.folder / "disk").mkdir()
    before = with_small_disk(project.folder / "disk", "64k", "cp -r disk/trace trace")
    run = start("--set", "last=10000000", "--capture-all", trace="disk/trace", before=before)
    assert "No space left on device" in run.end(2)
    run.trace = project.folder / "trace"
    supersteps = run.finished()
    assert supersteps == list(range(max(3, len(supersteps))))


def test_a_small_dev_shm(start, project):
    project.write("ring.txt", "".join(f"v{at} v{at + 1}\n" for at in range(3000)))
    run = start("--workers", "2", before=with_small_disk("/dev/shm", "4k"))
    assert "all vertices halted" in run.end(0)
