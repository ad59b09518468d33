"""Small results whose fields can be read as attributes or as keys."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any


class Record(Mapping[str, Any]):
    """A dataclass that is also a mapping of its fields."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


@dataclass(frozen=True)
class FTest(Record):
    """An F statistic on `df` and `df_resid` degrees of freedom. Undefined numbers are NaN."""

    statistic: float
    df: int
    df_resid: int
    p_value: float


@dataclass(frozen=True)
class ChiSquaredTest(Record):
    """A chi-squared statistic on `df` degrees of freedom. Undefined numbers are NaN."""

    statistic: float
    df: int
    p_value: float
