import subprocess
import sys
from pathlib import Path


def test_a_table_is_printed_with_its_control_and_verdict():
    printed = subprocess.run(
        [sys.executable, "-m", "benchmarks", "--quick", "plain-loop"],
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
    )
    assert printed.returncode == 0, printed.stderr
    headings, _, cells = [line.split("|") for line in printed.stdout.splitlines()[-3:]]
    row = {heading.strip(): cell.strip() for heading, cell in zip(headings, cells, strict=True)}
    assert " to " in row["Control"]
    assert row["Target"] in ("≥ 8: met", "≥ 8: **missed**")
