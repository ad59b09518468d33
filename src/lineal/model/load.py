"""Open a model file of any kind."""

from __future__ import annotations

import importlib
import os
from typing import Any

_KINDS = {
    "least_squares": ("lineal.model.least_squares.result", "Model"),
    "iterative": ("lineal.model.least_squares.iterative", "IterativeModel"),
    "descent": ("lineal.model.descent.result", "DescentModel"),
    "penalized": ("lineal.model.penalized.result", "PenalizedModel"),
    "stepwise": ("lineal.model.least_squares.stepwise", "StepwiseModel"),
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. It is of the class that was saved, and predicts bit for bit the same.

    >>> load("no-such-model.json")
    Traceback (most recent call last):
    lineal.errors.ModelFileError: `no-such-model.json` cannot be read: No such file or directory.
    """
    from lineal.model import file

    return file.load(path, _class_of)


def _class_of(kind: str) -> Any:
    module, name = _KINDS[kind]
    return getattr(importlib.import_module(module), name)
