"""The one map-and-merge: work on chunks in threads, results in the order of the rows."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import os
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from lineal.errors import LinealError

S = TypeVar("S")
T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_ONE_THREAD_WORK = 1 << 22
_CHUNK_CELLS = 3 << 22
_CHUNK_ROWS = 1 << 18
_CHUNK_WORK = 1 << 35
_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

_limiting = threading.Lock()
_blas_threads = CORES
"""What BLAS was allowed before `one_blas_thread` took hold."""
_polars_is_stuck = _polars_had_started = False


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "lineal")


def _before_fork() -> None:
    global _polars_had_started
    _polars_had_started = "polars" in sys.modules
    if _polars_had_started and (names := list(Path("/proc/self/task").glob("*/comm"))):
        with contextlib.suppress(OSError):
            _polars_had_started = any(re.match(r"polars-\d|async-exec|tokio", name.read_text()) for name in names)


def _after_fork() -> None:
    """A child has none of the parent's threads."""
    global _limiting, _polars_is_stuck
    _limiting, _polars_is_stuck = threading.Lock(), _polars_is_stuck or _polars_had_started
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


def check_polars_can_run() -> None:
    """Fail at once where Polars would wait for ever on threads that a fork left behind."""
    if _polars_is_stuck:
        raise LinealError(
            "This process was forked after Polars had started its threads, so it cannot work with tables. Start "
            'workers with `spawn`, as in `multiprocessing.get_context("spawn").Pool()`, or give NumPy arrays.'
        )


def thread_limit() -> int:
    """The cores that the environment allows."""
    given = (os.environ.get(name, "").partition(",")[0] for name in _LIMITS)
    return min([CORES, *(int(text) for text in given if text.isdecimal() and int(text))])


def rows_per_chunk(height: int, width: int, cells: int = _CHUNK_CELLS) -> int:
    """A chunk height for data in memory, which gives every core the same number of chunks.

    Chunks are tall enough to outweigh a p-by-p merge, and short enough that Ctrl-C is answered promptly.
    """
    if height * (width + 8) ** 2 <= _ONE_THREAD_WORK:
        return max(height, 1)
    rows = max(min(max(cells // width, 32 * width), _CHUNK_WORK // width**2, _CHUNK_ROWS), 2048)
    cores = min(CORES, max(height // max(4 * width, 8192), 2))
    return -(-height // (-(-height // (rows * cores)) * cores))


def map_in_order(work: Callable[[S], T], items: Iterable[S]) -> Iterator[T]:
    """`map` on as many threads as BLAS may use, with few items in flight. `work` must not call it in turn.

    Items are drawn in the caller's thread, so no other ever waits on a pipe. Errors come in the order of the items.
    """
    items, first = iter(items), list[S]()
    try:
        first.extend(itertools.islice(items, 2))
    except Exception:
        yield from map(work, first)
        raise
    if len(first) < 2:
        yield from map(work, first)
        return
    items, first = itertools.chain(_drained(first), items), []
    with one_blas_thread() as threads:
        yield from _map_on_threads(work, items, threads) if threads > 1 else map(work, items)


def _drained(items: list[S]) -> Iterator[S]:
    while items:
        yield items.pop(0)


def _map_on_threads(work: Callable[[S], T], items: Iterator[S], threads: int) -> Iterator[T]:
    pending: collections.deque[Future[T]] = collections.deque()
    failure = None
    try:
        while True:
            try:
                pending.append(_pool(threads).submit(work, next(items)))
            except StopIteration:
                break
            except Exception as error:
                failure = error
                break
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        if failure:
            raise failure
    finally:
        for future in pending:
            future.cancel()


def add_pairs(left: tuple[Any, Any], right: tuple[Any, Any]) -> tuple[Any, Any]:
    """Merge two results that each have two parts."""
    return left[0] + right[0], left[1] + right[1]


def merge_all(results: Iterable[T | None], merge: Callable[[T, T], T]) -> T | None:
    """Merge from the left, skipping None."""
    total = None
    for result in results:
        if result is not None:
            total = result if total is None else merge(total, result)
    return total


@contextlib.contextmanager
def one_blas_thread() -> Iterator[int]:
    """Keep BLAS from competing with our threads, and give the number that we may use in its place.

    The limit is process-wide, so one caller at a time sets it.
    """
    global _blas_threads
    if not (lock := _limiting).acquire(blocking=False):
        yield min(_blas_threads, thread_limit())
        return
    try:
        _blas_threads = min([thread_limit(), *(library.num_threads for library in _blas().lib_controllers)])
        with _blas().limit(limits=1):
            yield _blas_threads
    finally:
        lock.release()


def limit_threads(most: int | None) -> contextlib.AbstractContextManager[Any]:
    """Keep BLAS, and with it our own work, to this many threads."""
    limit: contextlib.AbstractContextManager[Any] = _blas().limit(limits=most) if most else contextlib.nullcontext()
    return limit


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
