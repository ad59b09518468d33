"""The one map-and-merge: work on chunks in threads, results in the order of the rows."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

S = TypeVar("S")
T = TypeVar("T")

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_ONE_THREAD_WORK = 1 << 22
_CHUNK_CELLS = 3 << 22
_CHUNK_ROWS = 1 << 18
_CHUNK_WORK = 1 << 35
_limiting = threading.Lock()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, "lineal")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of the parent's threads.


def rows_per_chunk(height: int, width: int, cells: int = _CHUNK_CELLS) -> int:
    """A chunk height for data in memory, which gives every core the same number of chunks.

    Chunks are tall enough to outweigh a p-by-p merge, and short enough that Ctrl-C is answered promptly.
    """
    if height * (width + 8) ** 2 <= _ONE_THREAD_WORK:
        return max(height, 1)
    rows = max(min(max(cells // width, 32 * width), _CHUNK_WORK // width**2, _CHUNK_ROWS), 2048)
    cores = min(THREADS, max(height // max(4 * width, 8192), 2))
    return -(-height // (-(-height // (rows * cores)) * cores))


def map_in_order(work: Callable[[S], T], items: Iterable[S]) -> Iterator[T]:
    """`map` on all cores, with few items in flight. `work` must not call it in turn."""
    items = iter(items)
    first = list(itertools.islice(items, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    pending: collections.deque[Future[T]] = collections.deque()
    with one_blas_thread():
        try:
            while first:
                pending.append(_pool().submit(work, first.pop(0)))
            for item in items:
                pending.append(_pool().submit(work, item))
                if len(pending) > THREADS:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


def merge_all(results: Iterable[T | None], merge: Callable[[T, T], T]) -> T | None:
    """Merge from the left, skipping None."""
    total = None
    for result in results:
        if result is not None:
            total = result if total is None else merge(total, result)
    return total


def show_progress(items: Iterator[T], done: Callable[[], float | None]) -> Iterator[T]:
    """Pass items through. After a second, a terminal gets a bar from `done`, or the time taken if that is None."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield from items
        return
    from tqdm import tqdm

    with tqdm(total=1.0, delay=1.0, leave=False, miniters=0, ncols=60, bar_format="Reading {elapsed}") as bar:
        for item in items:
            if (fraction := done()) is not None:
                bar.bar_format = "Reading {percentage:3.0f}% |{bar}| {elapsed}<{remaining}"
            bar.update(min(fraction or 0.0, 1.0) - bar.n)
            yield item


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS from competing with our threads. The limit is process-wide, so one caller at a time sets it."""
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()


@functools.cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
