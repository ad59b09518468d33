"""Kernels that are written once, and run either in the interpreter or compiled by Numba.

One rule chooses. A kernel stays in the interpreter until the time that it has spent there, with the call in hand,
exceeds the wait for its machine code. So a process never waits longer for a kernel than it would have run without it.
"""

from __future__ import annotations

import functools
import hashlib
import importlib
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")

MODE = os.environ.get("LINEAL_KERNELS")
"""`compiled` or `interpreted` overrides the rule."""

_COMPILE_SECONDS, _START_SECONDS, _READ_SECONDS = 2.0, 0.5, 0.02
"""The waits: to compile a kernel, to start Numba for one that is cached, and to read it once Numba has started."""
_STEP_SECONDS = 2e-5
"""What a step is taken to cost the interpreter until the kernel has been timed."""

_LARGE_JOB = 60_000

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_lock = threading.RLock()
_unregistered: list[Callable[[], object]] = []
_started = False

if hasattr(os, "register_at_fork"):  # A child must not inherit a compiler that is halfway through.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def compiles_as(body: Callable[..., Any] | str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Let kernels call a NumPy function, by giving the loop (or the intrinsic's name) that stands for it."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        def register() -> None:
            from numba.extending import overload

            target = body
            if isinstance(target, str):
                target = getattr(importlib.import_module("lineal.kernels.intrinsics"), target)
            chooser = functools.wraps(function)(lambda *_: target)
            overload(function, jit_options={"error_model": "numpy", "forceinline": True}, strict=False)(chooser)

        _unregistered.append(register)
        return function

    return decorate


def jitable(function: Callable[P, R]) -> Callable[P, R]:
    """Let kernels call a plain function. Python callers get it unchanged."""
    return compiles_as(function)(function)


class Kernel(Generic[P, R]):
    """A function of arrays and scalars. Compiled, it runs without the GIL."""

    def __init__(self, function: Callable[P, R]) -> None:
        self._function, self.__doc__ = function, function.__doc__
        self._compiled: Callable[P, R] | None = None
        self._seconds, self._steps, self._step_seconds = 0.0, 0.0, _STEP_SECONDS

    def sized(self, steps: float, stand_in: Callable[..., R] | None = None) -> Callable[P, R]:
        """The function to call for this many steps, each a row's worth of scalar work or a few NumPy calls.

        `stand_in` takes the place of the kernel in the interpreter.
        """
        if MODE != "interpreted" and (self._compiled or MODE == "compiled" or self._is_worth_the_wait(steps)):
            return self._run_compiled
        self._steps += steps
        return functools.partial(self._run_timed, stand_in or self._function)

    def over(self, items: int, stand_in: Callable[..., R] | None, steps: float = 0.0) -> Callable[P, R]:
        """The same for a loop over rows or levels, whose stand-in is a few NumPy calls and several times slower.

        A large job compiles it at once. Its wait would never pay within one fit, but it does over a study.
        """
        return self.sized(math.inf if items > _LARGE_JOB else steps or 1 + items / 1000, stand_in)

    def _is_worth_the_wait(self, steps: float) -> bool:
        seconds = (self._steps + steps) * self._step_seconds
        if seconds > _COMPILE_SECONDS:
            return True
        return seconds > (_READ_SECONDS if _started else _START_SECONDS) and self._is_cached

    def _run_timed(self, function: Callable[..., R], *args: Any) -> R:
        start, steps = time.thread_time(), self._steps
        with np.errstate(all="ignore"):
            result = function(*args)
        self._seconds += time.thread_time() - start
        self._step_seconds = self._seconds / (steps or 1.0)
        return result

    def _run_compiled(self, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return (self._compiled or self._compile(_cache_folder()))(*args, **kwargs)
        except MemoryError:
            raise
        except Exception:  # Kernels raise nothing else, so the cache is damaged or its disk is full.
            for path in self._cache_files():
                with suppress(OSError):
                    path.unlink()
            self._compiled = None
            return self._compile(None)(*args, **kwargs)

    def _compile(self, folder: Path | None) -> Callable[P, R]:
        global _started
        with _lock:
            import numba

            while _unregistered:
                _unregistered.pop()()
            if self._compiled is None:
                usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
                try:
                    self._compiled = numba.njit(cache=folder is not None, **_OPTIONS)(self._function)
                finally:
                    numba.config.CACHE_DIR, _started = usual, True
            return self._compiled

    @functools.cached_property
    def _is_cached(self) -> bool:
        return any(path.suffix == ".nbc" for path in self._cache_files())

    def _cache_files(self) -> list[Path]:
        folder, module = _cache_folder(), self._function.__module__.rpartition(".")[2]
        return list(folder.glob(f"*/{module}.{self._function.__name__}-*")) if folder else []


@functools.cache
def _cache_folder() -> Path | None:
    """A folder named after all the source that kernels can hold, as Numba watches only a kernel's own file."""
    package = Path(__file__).parent.parent
    digest = hashlib.sha256(f"{package} {sys.version} {os.environ.get('NUMBA_CPU_NAME')}".encode())
    for path in sorted(path for part in ("kernels", "moments", "solvers") for path in (package / part).rglob("*.py")):
        digest.update(path.read_bytes())
    for root in os.environ.get("NUMBA_CACHE_DIR"), package / "__pycache__", os.path.expanduser("~/.cache"):
        with suppress(OSError):
            if root:
                (folder := Path(root, f"lineal-{digest.hexdigest()[:16]}")).mkdir(parents=True, exist_ok=True)
                if os.access(folder, os.W_OK):
                    return folder
    return None
