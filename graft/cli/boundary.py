"""The one place where Graft's own errors become a line and an exit status."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from graft.runtime.errors import GraftError, WorkerDied
from graft.runtime.text import printable

FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130


def say(text: str) -> None:
    """Tell the user something that is not the command's result."""
    print(printable(text), file=sys.stderr)


@contextmanager
def error_boundary() -> Iterator[None]:
    try:
        yield
    except GraftError as error:
        say(str(error))
        sys.exit(BAD_INPUT)
    except WorkerDied as error:
        say(str(error))
        sys.exit(FAILED)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(0)
