"""The exception family, and the wording that its messages share."""

from __future__ import annotations

import importlib
import os
import re
import warnings
from collections.abc import Iterable
from types import ModuleType


class LinealError(ValueError):
    """Any fault that input can cause. The message says what is wrong, where, and what to do.

    >>> import lineal
    >>> lineal.fit("y ~ aera", {"y": [1, 2], "area": [3, 5]})
    Traceback (most recent call last):
    lineal.errors.DataError: There is no column `aera`. Did you mean `area`?
    """


class FormulaError(LinealError):
    """A formula or hypothesis cannot be read."""


class DataError(LinealError):
    """The data cannot be read, or cannot be used as asked."""


class LimitError(LinealError):
    """The job is past one of the stated limits."""


class UnavailableError(LimitError, AttributeError):
    """A fit does not hold what a statistic or a method needs. For such a statistic, `hasattr` is False."""


class ModelFileError(LinealError):
    """A model file is damaged, or comes from a newer release."""


class DivergenceError(LinealError):
    """Gradient descent moved away from the optimum."""


class MissingExtraError(LinealError, ImportError):
    """A feature needs an optional package."""


class LinealWarning(UserWarning):
    """A result holds an undefined number, or has not converged."""


def warn(message: str) -> None:
    """Issue a `LinealWarning` that points at the caller's own code."""
    import inspect

    frame, depth, package = inspect.currentframe(), 1, os.path.dirname(__file__) + os.sep
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, LinealWarning, stacklevel=depth)


def printable(text: object) -> str:
    """Spell out control characters, so that a user's text cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def quote(value: object) -> str:
    """A name or value as messages show it."""
    text = printable(value)
    return f"`{text if len(text) <= 80 else text[:77] + '...'}`"


def listing(values: Iterable[object], most: int = 8) -> str:
    """The values, quoted; or where they are well over `most`, that many and a count of the others."""
    items = list(values)
    if len(items) <= 2 * most:
        return ", ".join(map(quote, items))
    return f"{listing(items[:most], most)} and {len(items) - most:,} more"


def count(number: int, noun: str) -> str:
    """`1 row`, `2,000 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggest(name: str, known: Iterable[str], *, likeness: float = 0.6) -> str:
    """A sentence that offers the known name of which this is a slip of the fingers, or else lists them all.

    Names with other digits are other things. So are those that are merely alike, where `likeness` is near 1: `lag` is
    no `log`, and `CR2` no `HC2`.
    """
    import difflib

    folded, name = {option.casefold(): option for option in known}, name.casefold()
    digits = re.findall(r"\d+", name)
    alike = [option for option in folded if re.findall(r"\d+", option) == digits]
    near = [option for option in alike if sorted(option) == sorted(name)]
    near = near or difflib.get_close_matches(name, alike, n=1, cutoff=likeness)
    return f"Did you mean {quote(folded[near[0]])}?" if near else f"Choose from {listing(folded.values(), 30)}."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which comes with the extra `lineal[{extra}]`. "
            f'In a clone of lineal, run: pip install ".[{extra}]"'
        ) from error
