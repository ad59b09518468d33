"""Kernels that are written once and run either in the interpreter or compiled by Numba.

Loading Numba takes longer than a small fit, so nothing here imports it until the work is worth it.
"""

from __future__ import annotations

import functools
import importlib
import threading
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")

PATIENCE = 0.25
"""Seconds of interpreted work after which loading Numba is the cheaper course."""

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_lock = threading.RLock()
_unregistered: list[Callable[[], object]] = []
_spent = 0.0


def spend(seconds: float) -> bool:
    """Count interpreted work against `PATIENCE`, and say whether it has run out."""
    global _spent
    _spent += seconds
    return _spent > PATIENCE


def count_fit() -> None:
    """Count a whole fit against `PATIENCE`: a process that fits again and again is better off compiled."""
    spend(PATIENCE / 2)


def compiles_as(body: Callable[..., Any] | str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Let kernels call a NumPy function, by giving the loop (or the intrinsic's name) that stands for it."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        def register() -> None:
            from numba.extending import overload

            target = body
            if isinstance(target, str):
                target = getattr(importlib.import_module("lineal.moments.intrinsics"), target)
            chooser = functools.wraps(function)(lambda *_: target)
            overload(function, jit_options={"error_model": "numpy", "forceinline": True}, strict=False)(chooser)

        _unregistered.append(register)
        return function

    return decorate


def jitable(function: Callable[P, R]) -> Callable[P, R]:
    """Let kernels call a plain function. Python callers get it unchanged."""
    return compiles_as(function)(function)


class Kernel(Generic[P, R]):
    """A function of arrays and scalars. Calling it runs it compiled, without the GIL."""

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._compiled: Callable[P, R] | None = None
        self.__doc__ = function.__doc__

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.compiled()(*args, **kwargs)

    def sized(self, seconds: float) -> Callable[P, R]:
        """The quicker way to run work that would take the interpreter about this long."""
        return self.compiled() if spend(seconds) else self._interpreted

    def _interpreted(self, *args: P.args, **kwargs: P.kwargs) -> R:
        with np.errstate(all="ignore"):
            return self._function(*args, **kwargs)

    def compiled(self) -> Callable[P, R]:
        """The compiled function. Numba is loaded on first use."""
        if self._compiled is None:
            with _lock:
                import numba

                while _unregistered:
                    _unregistered.pop()()
                try:
                    self._compiled = numba.njit(cache=True, **_OPTIONS)(self._function)
                except RuntimeError:  # No cache folder is writable.
                    self._compiled = numba.njit(**_OPTIONS)(self._function)
        return self._compiled
