"""Checks of options, so that one name takes the same values everywhere."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from lineal.errors import LinealError, quote, suggest


def is_number(value: Any) -> bool:
    """Whether this is a finite real number, and not a truth value."""
    if isinstance(value, int):
        return not isinstance(value, bool) and abs(value) <= sys.float_info.max
    return isinstance(value, float | numbers.Real) and math.isfinite(value)


def real(name: str, value: Any, most: float = math.inf, *, otherwise: str = "") -> float:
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


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that the option does not take."""
    if not isinstance(value, str) or value not in choices:
        raise LinealError(f"`{option}` cannot be {quote(value)}. {suggest(str(value), choices, likeness=0.85)}")


def refuse_unknown(options: Mapping[str, Any], known: type, function: Callable[..., Any]) -> None:
    """Refuse a name that is not among the `known` options, and suggest one of those or of the function's own."""
    for name in options:
        if name not in known.__annotations__:
            choices = [*(function.__kwdefaults__ or ()), *reversed(known.__annotations__)]
            raise LinealError(f"There is no option {quote(name)}. {suggest(name, choices, likeness=0.75)}")


def as_written(name: str, value: str) -> str:
    """An option as it is written in Python and on the command line."""
    gap = "=" if value == "--" else " "  # On its own, that ends the options.
    return f'{name}="{value}" (command: --{name.replace("_", "-")}{gap}"{value}")'
