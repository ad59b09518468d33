"""A vector whose items have names."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lineal.errors import LinealError, quote, suggest
from lineal.formula import Design
from lineal.moments import Floats
from lineal.render.document import Document, Grid, number

_SHOWN = 60


class UnknownNameError(LinealError, KeyError):
    """No coefficient has that name."""

    __str__ = Exception.__str__


class Named(NDArrayOperatorsMixin):
    """One number for each coefficient, intercept first. Index it by name or position, or use it as an array.

    >>> import lineal
    >>> coef = lineal.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}).coef
    >>> coef["x"], coef[0], np.asarray(coef).tolist(), dict(coef)
    (2.0, 1.0, [1.0, 2.0], {'Intercept': 1.0, 'x': 2.0})
    """

    def __init__(self, design: Design, values: Floats) -> None:
        self._design, self._values = design, values

    @cached_property
    def _index(self) -> dict[str, int]:
        return {name: k for k, name in enumerate(self.keys())}

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self._index:
                raise UnknownNameError(f"The model has no coefficient {quote(key)}. {suggest(key, self._index)}")
            key = self._index[key]
        found = self._values[key]
        return found.copy() if found.ndim else float(found)

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[float]:
        return iter(self.values())

    def __contains__(self, name: object) -> bool:
        return name in self._index

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self._values, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(target, Named) for target in options.get("out", ())):
            return NotImplemented
        return getattr(ufunc, method)(*(np.asarray(x) if isinstance(x, Named) else x for x in inputs), **options)

    def keys(self) -> list[str]:
        """The names."""
        return list(self._design.coef_names)

    def values(self) -> list[float]:
        """The numbers."""
        return list(self._values.tolist())

    def items(self) -> list[tuple[str, float]]:
        """Each name with its number."""
        return list(zip(self.keys(), self.values(), strict=True))

    def to_dict(self) -> dict[str, float | None]:
        """Name to number, with None where it is aliased or undefined."""
        return {name: defined(value) for name, value in self.items()}

    def __repr__(self) -> str:
        rows = [[name, number(value, 8)] for name, value in self.items()[:_SHOWN]]
        rows += [[f"... {len(self) - _SHOWN:,} more"]] * (len(self) > _SHOWN)
        return Document("", [Grid(["term", "value"], rows)]).to_text()


def defined(value: float) -> float | None:
    """A number as plain data holds it."""
    return float(value) if math.isfinite(value) else None
