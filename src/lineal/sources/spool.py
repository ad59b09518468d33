"""What has come from a source that can be read only once, kept so that a job can read it again."""

from __future__ import annotations

import bisect
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from lineal.errors import DataError, LimitError

MEMORY_BYTES = 4 << 20

_queries: weakref.WeakKeyDictionary[Spool, int] = weakref.WeakKeyDictionary()
"""Those that keep a database's connection busy, each with the thread that reads it."""


@contextmanager
def releasing_queries() -> Iterator[None]:
    """Free their connections if the block fails, as a notebook holds on to all that a traceback refers to.

    After a `LimitError`, a job may read on in another way.
    """
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        for spool, thread in () if isinstance(error, LimitError) else list(_queries.items()):
            if thread == threading.get_ident():
                spool.abandon()
        raise


class Spool:
    """Pieces of bytes, drawn from the source as the foremost reader needs them.

    The first stay in memory. Others go to a temporary file that has no name, so that no way of ending leaves it
    behind. Once that has taken half of the free space, pieces are only handed on, which serves a job of one pass.
    """

    def __init__(self, pieces: Iterator[bytes], shown: str, *, is_query: bool = False) -> None:
        if is_query:
            _queries[self] = threading.get_ident()
        self._pieces, self._shown, self._lock = pieces, shown, threading.Lock()
        self._edges, self._last = [0], b""
        self._first: list[bytes] = []
        self._file: IO[bytes] | None = None
        self._n_kept, self._has_ended = 0, False
        self._failure: str | None = None

    def read(self, position: int, size: int = 0) -> bytes:
        """The bytes from there to the end of their piece, whatever `size` is wanted. Empty past the last."""
        with self._lock:
            while position >= self._edges[-1]:
                if not self._draw():
                    return b""
            number = bisect.bisect_right(self._edges, position) - 1
            return self._piece(number)[position - self._edges[number] :]

    @property
    def size(self) -> int:
        """The number of bytes, which takes reading them all."""
        while self.read(self._edges[-1]):
            pass
        return self._edges[-1]

    def check_rereadable(self, job: str) -> None:
        """Raise if some pieces could not be kept."""
        if self._n_kept < len(self._edges) - 1:
            raise DataError(
                f"More than one pass over the data is needed for {job}, but {self._shown} can be read only once, and "
                "the temporary folder has no room for a copy. Set TMPDIR to a larger one, or save the data to a file."
            )

    def abandon(self) -> None:
        """Let go of the source. If it had not ended, reading past what has come is an error."""
        if not self._has_ended:
            self._pieces, self._failure = iter(()), self._failure or f"Reading {self._shown} was interrupted."

    def _draw(self) -> bool:
        """A source that has failed would seem to have ended, so it is never asked again."""
        if self._failure:
            raise DataError(self._failure)
        try:
            piece = next(self._pieces, b"")
        except BaseException as error:
            self._failure = str(error) if isinstance(error, DataError) else None
            self.abandon()
            raise
        self._has_ended = not piece
        if piece:
            self._n_kept += self._n_kept == len(self._edges) - 1 and self._keep(piece)
            self._edges.append(self._edges[-1] + len(piece))
            self._last = piece
        return bool(piece)

    def _keep(self, piece: bytes) -> bool:
        if self._edges[-1] < MEMORY_BYTES:
            self._first.append(piece)
            return True
        import shutil
        import tempfile

        try:
            if shutil.disk_usage(tempfile.gettempdir()).free < self._edges[-1] + len(piece):
                return False
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.seek(0, 2)
            return self._file.write(piece) == len(piece)
        except OSError:
            return False

    def _piece(self, number: int) -> bytes:
        if number < len(self._first):
            return self._first[number]
        if number == len(self._edges) - 2:
            return self._last
        if number >= self._n_kept:
            self.check_rereadable("this job")
        assert self._file is not None
        self._file.seek(self._edges[number] - self._edges[len(self._first)])
        return self._file.read(self._edges[number + 1] - self._edges[number])
