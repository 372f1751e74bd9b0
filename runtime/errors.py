"""Graft's own errors. A program's exceptions are never wrapped in these."""


class GraftError(Exception):
    """The command or its input was wrong. The text is one line: place, cause and remedy."""


class WorkerDied(Exception):
    """A process that ran the program ended without an answer."""
