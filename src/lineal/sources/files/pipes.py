"""A pipe as a file, for a job that may read its rows more than once."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from lineal.sources.files.paths import STDIN, allow_interrupts


@contextmanager
def rereadable(data: Any) -> Iterator[Any]:
    """The path of a temporary copy, if the data is standard input or a named pipe. Otherwise the data."""
    if not (isinstance(data, str | os.PathLike) and (sys.stdin if data == STDIN else Path(data).is_fifo())):
        yield data
        return
    allow_interrupts()
    with tempfile.TemporaryDirectory(prefix="lineal-") as folder:
        with (
            nullcontext(sys.stdin.buffer) if data == STDIN else open(data, "rb") as pipe,
            open(path := os.path.join(folder, "piped.csv"), "wb") as copy,
        ):
            shutil.copyfileobj(pipe, copy)
        yield path
