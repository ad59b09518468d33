"""Checks of the options that descent and the penalties share, so that one name takes the same values in both."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lineal.errors import LinealError, quote, suggest


def is_number(value: Any) -> bool:
    """Whether this is a finite real number, and not a truth value."""
    if isinstance(value, int):
        return not isinstance(value, bool) and abs(value) <= sys.float_info.max
    return isinstance(value, float | numbers.Real) and math.isfinite(value)


def number(name: str, value: Any, most: float = math.inf, *, otherwise: str = "") -> float:
    """A finite number from 0 to `most`. `otherwise` names what else the option takes."""
    if not (is_number(value) and 0 <= value <= most):
        limit = "up" if most == math.inf else f"to {most:g}"
        raise LinealError(f"`{name}` must be a number from 0 {limit}{otherwise}, not {quote(value)}.")
    return float(value)


def whole(name: str, value: Any, least: int, most: float = math.inf) -> int:
    """A whole number in a range, which may be written like 1e4."""
    if not (is_number(value) and least <= value <= most and value == int(value)):
        limit = "up" if most == math.inf else f"to {most:,}"
        raise LinealError(f"`{name}` must be a whole number from {least} {limit}, not {quote(value)}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    """A truth value."""
    if not (isinstance(value, int | np.integer | np.bool_) and value in (0, 1)):
        raise LinealError(f"`{name}` must be True or False, not {quote(value)}.")
    return bool(value)


def refuse_unknown(options: Mapping[str, Any], known: type, function: Callable[..., Any]) -> None:
    """Refuse a name that is not among the `known` options, and suggest one of those or of the function's own."""
    for name in options.keys() - known.__annotations__.keys():
        choices = [*(function.__kwdefaults__ or ()), *reversed(known.__annotations__)]
        raise LinealError(f"There is no option {quote(name)}. {suggest(name, choices)}")
