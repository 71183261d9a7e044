"""Standard output that nobody reads to the end."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def reader_may_leave() -> Iterator[None]:
    """`| head` closes the pipe once it has enough. That is no fault: the work goes on, and its exit code holds."""
    try:
        yield
    except BrokenPipeError:
        discard_output()


def discard_output() -> None:
    """Python writes what is left in the buffer once more at exit, and would end with 120."""
    with contextlib.suppress(OSError, AttributeError), Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
