"""Hadoop Streaming's contract, and what `minimize` and `perturb` make of such a job."""

import io
import json
import sys

import pytest
from sample_jobs import write_lines

import graft
from graft.testing import run_lines

SUM = "awk -F'\\t' '{ s[$1] += $2 } END { for (k in s) print k \"\\t\" s[k] }' | sort"
WORDS = "awk '{ for (i = 1; i <= NF; i++) print $i \"\\t1\" }'"
MAPPER = """
    import sys
    for line in sys.stdin:
        name, amount = line.split()
        print(name, int(amount), sep="\\t")
"""


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def output_of(job, data, **options):
    with open("in", "wb") as file:
        file.write(data)
    graft.run_job(job, "in", output=(output := io.BytesIO()), **options)
    return output.getvalue()


def test_words_are_counted_with_a_combiner_and_several_reducers():
    job = graft.Streaming(WORDS, SUM, SUM)
    assert run_lines(job, ["b a", "a"]) == [("a", "2"), ("b", "1")]
    assert sorted(run_lines(job, ["b a", "a"], reducers=3, split_size=1)) == [
        ("a", "2"),
        ("b", "1"),
    ]


def test_the_first_tab_ends_the_key_and_only_keys_are_sorted():
    data = b"\xef\xbb\xbfb\t2\tx\r\nb\t1\nB\n\xff\t0\na b\t3"
    expected = b"B\t\na b\t3\nb\t2\tx\nb\t1\n\xff\t0\n"
    assert output_of(graft.Streaming("cat"), data) == expected
    assert output_of(graft.Streaming("cat", reducer="cat"), data) == expected
    assert output_of(graft.Streaming("cat", reducer="NONE"), b"b\na\n") == b"b\t\na\t\n"


def test_a_reducer_runs_also_on_no_input():
    assert run_lines(graft.Streaming("cat", "false", "grep -c x; true"), []) == [("0", "")]


def test_counters_and_status_are_taken_from_standard_error(tmp_path, capfd):
    said = "reporter:counter:g,n,2\\nreporter:status:busy\\nreporter:counter:g,n,-1\\na note\\n"
    job = graft.Streaming(f"printf '{said}' >&2")
    assert graft.run_job(job, write_lines(tmp_path / "in", ["a"])).counters == {"g": {"n": 1}}
    assert capfd.readouterr().err == "a note\n"


def test_a_task_has_its_variables_and_a_copy_of_the_folder(tmp_path):
    (tmp_path / "tell").write_text(
        '#!/bin/sh\necho "$(cat table)\t$mapreduce_map_input_file $mapred_task_is_map"\n'
        "echo spoiled > table; touch left"
    )
    (tmp_path / "table").write_text("kept")
    result = graft.run_job(graft.Streaming("tell"), write_lines(tmp_path / "in", ["a"]))
    assert result.output == [("kept", f"file://{tmp_path}/in true")]
    assert (tmp_path / "table").read_text() == "kept"
    assert not (tmp_path / "left").exists()


def test_a_command_that_is_not_found_is_no_failure_of_the_job():
    with pytest.raises(graft.GraftError, match="no-such-program is not found"):
        run_lines(graft.Streaming("cat", reducer="no-such-program -x"), ["a"])


@pytest.mark.slow
def test_a_reducer_that_fails_on_two_lines_is_cut_to_those(tmp_path):
    reducer = (
        'awk \'$2 < 0 && ++n[$1] == 2 { print "two refunds, line " NR > "/dev/stderr"; exit 3 }\''
    )
    lines = [f"k{n % 5}\t{-1 if n in (7, 22, 33) else n}" for n in range(40)]
    job = graft.Streaming("cat", reducer=reducer)
    result = graft.minimize(job, write_lines(tmp_path / "in", lines))
    assert [record.line for record in result.records] == [8, 23]


def test_a_pair_that_breaks_a_check_is_blamed_on_its_command(tmp_path):
    job, checked = graft.Streaming(WORDS, reducer=SUM), "int(value) < 2"
    path = write_lines(tmp_path / "in", ["a b", "b"])
    (capture,) = graft.run_job(job, path, graft.DebugConfig(output_constraint=checked)).captures
    assert capture.method == "reducer_cmd"
    assert [(each.key, each.file) for each in capture.violations] == [("b", None)]


def test_a_command_that_hangs_is_captured(tmp_path):
    job, path = graft.Streaming("sleep 600"), write_lines(tmp_path / "in", ["a"])
    assert graft.run_job(job, path, graft.DebugConfig, timeout=0.2).stopped == "hang"


@pytest.mark.slow
def test_perturb_finds_a_combiner_that_counts_and_lets_rounding_pass(tmp_path):
    path = write_lines(tmp_path / "in", [f"a\t{n / 10}" for n in range(1, 9)])
    count = "awk '{ n++ } END { if (n) print \"a\\t\" n }'"
    assert graft.perturb(graft.Streaming("cat", count, count), path).differences
    total = "awk '{ s += $2 } END { printf \"a\\t%.17g\\n\", s }'"
    assert not graft.perturb(graft.Streaming("cat", reducer=total), path).differences


@pytest.mark.slow
def test_a_difference_is_cut_to_the_lines_that_show_it(tmp_path):
    path = write_lines(tmp_path / "in", [f"a\t{n}" for n in range(8)])
    drops_a_header = graft.Streaming("tail -n +2")
    assert len(graft.minimize(drops_a_header, path, perturbed=True).records) == 2


@pytest.mark.slow
def test_from_a_failing_run_to_a_test_that_the_fix_turns_green(project):
    project.write("map.py", MAPPER)
    project.write("in.txt", "a 1\nb x\na 2\n")
    job = "--mapper", f"{sys.executable} map.py", "--reducer", SUM, "in.txt"
    said = project.graft("run", *job, "-o", "out", status=1).stdout
    assert "map.py:4" in said
    assert "graft reproduce" not in said
    assert "map.py" in project.graft("run", *job, "-o", "map.py", status=2).stderr
    found = project.graft("minimize", *job, "--test", "tests/test_small.py", "--json")
    assert [each["line"] for each in json.loads(found.stdout)["records"]] == [2]
    assert "will be run many times" in found.stderr
    assert "ValueError" in project.pytest(status=1).stdout
    project.write("map.py", MAPPER.replace("int(amount", "len(amount"))
    project.pytest()
