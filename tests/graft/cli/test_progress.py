import sys

import pytest

from graft.cli import progress as module


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_shows_a_slow_step_at_once(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(module, "_QUIET_SECONDS", 1000)
    monkeypatch.setattr(module, "_LOG_SECONDS", 1000)
    with module.progress_display() as progress:
        progress("Reading", 0, 10)
        progress("superstep 1")
        progress("compiling...")
    shown = capsys.readouterr().err
    assert ("compiling" in shown) == is_terminal
    assert "Reading" not in shown and "superstep" not in shown
    assert shown.endswith("\x1b[K") == is_terminal
