"""How far a pass has come, for whoever watches a terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY_SECONDS = 1.0


def is_watched() -> bool:
    """Whether standard error is a terminal."""
    return bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def progress() -> Iterator[Callable[[float | None], None]]:
    """A function to tell the fraction that is done. It shows a bar after a second, or for None the time taken."""
    if not is_watched():
        yield lambda done: None
        return
    from tqdm import tqdm

    def show(done: float | None) -> None:
        if done is not None:
            bar.bar_format = "Reading {percentage:3.0f}% |{bar}| {elapsed}<{remaining}"
        bar.update(min(done or 0.0, 1.0) - bar.n)

    with tqdm(total=1.0, delay=DELAY_SECONDS, leave=False, miniters=0, ncols=60, bar_format="Reading {elapsed}") as bar:
        yield show
