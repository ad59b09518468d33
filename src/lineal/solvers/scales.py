"""Dividing by the lengths of columns, some of which may be zero."""

from __future__ import annotations

import numpy as np

from lineal.moments import Floats


def reciprocal(values: Floats) -> Floats:
    """1 / values, and zero for zero."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values != 0)
