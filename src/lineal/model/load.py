"""Open a model file of any kind."""

from __future__ import annotations

import os
from typing import Any

from lineal.model.least_squares import Model
from lineal.model.linear import LinearModel

_KINDS: list[type[LinearModel]] = [
    Model,
]


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. It is of the class that was saved, and predicts bit for bit the same.

    >>> load("no-such-model.json")
    Traceback (most recent call last):
    lineal.errors.ModelFileError: `no-such-model.json` cannot be read: No such file or directory.
    """
    from lineal.model import file

    return file.load(path, {kind.kind: kind for kind in _KINDS})
