"""Open a model file of any kind."""

from __future__ import annotations

import importlib
import os
from typing import Any

from lineal.storage.file import read

_KINDS = {
    "least_squares": "Model",
    "stepwise": "StepwiseModel",
    "projected": "ProjectedModel",
    "iterative": "IterativeModel",
    "penalized": "PenalizedModel",
    "descent": "DescentModel",
    "many": "Fits",
}
"""The class of each kind, in the module of `lineal.results` that has the kind's name."""


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. It is of the class that was saved, and predicts bit for bit the same.

    >>> load("no-such-model.json")
    Traceback (most recent call last):
    lineal.errors.ModelFileError: `no-such-model.json` cannot be read: No such file or directory.
    """
    return read(
        path, lambda kind, entry: getattr(importlib.import_module(f"lineal.results.{kind}"), _KINDS[kind])._read(entry)
    )
