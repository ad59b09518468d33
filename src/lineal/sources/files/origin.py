"""Bytes that are not in a file on this machine, presented as a file."""

from __future__ import annotations

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any, Protocol

from lineal.errors import DataError

STDIN = "-"
PIECE_BYTES = 1 << 20
_MOST_AHEAD = 8 << 20


class Origin(Protocol):
    """A `Spool` or a `RemoteFile`."""

    @property
    def size(self) -> int:
        """The number of bytes."""

    def read(self, position: int, size: int) -> bytes:
        """About so many bytes from there. Empty only at the end."""


class OriginReader(io.RawIOBase):
    """With `ahead`, each read that follows on from the last fetches more than it, so small reads make few requests."""

    def __init__(self, origin: Origin, *, ahead: bool) -> None:
        self._origin, self._most_ahead = origin, _MOST_AHEAD * ahead
        self._position, self._start, self._held = 0, 0, memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (self._origin.size if whence == os.SEEK_END else self._position * whence)
        if position < 0:
            raise OSError("it is too short")
        self._position = position
        return position

    def readall(self) -> bytes:
        return self.read(max(self._origin.size - self._position, 0))

    def readinto(self, buffer: Any) -> int:
        """Fill the buffer, unless the file ends first."""
        target, filled = memoryview(buffer).cast("B"), 0
        while filled < len(target):
            offset = self._position - self._start
            if not 0 <= offset < len(self._held):
                ahead = min(4 * offset, self._most_ahead) if offset == len(self._held) else 0
                if not (fetched := self._origin.read(self._position, max(len(target) - filled, ahead))):
                    break
                self._start, self._held, offset = self._position, memoryview(fetched), 0
            part = self._held[offset : offset + len(target) - filled]
            target[filled : filled + len(part)] = part
            filled, self._position = filled + len(part), self._position + len(part)
        return filled


def allow_interrupts() -> None:
    """Let Ctrl-C end a wait on a pipe. Loading Polars makes the system resume such waits instead."""
    import polars  # noqa: F401

    if hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)


def piped(path: str) -> Iterator[bytes]:
    """What a pipe gives. One system call at a time, as `read` would go on waiting after a Ctrl-C between two."""
    if path == STDIN and not hasattr(sys.stdin, "buffer"):
        raise DataError("There is no standard input to read. Name a file instead.")
    allow_interrupts()
    pipe: Any
    with nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as pipe:
        parts, size = [], 0
        while part := pipe.read1(PIECE_BYTES):
            parts.append(part)
            if (size := size + len(part)) >= PIECE_BYTES:
                yield b"".join(parts)
                parts, size = [], 0
        yield b"".join(parts)
