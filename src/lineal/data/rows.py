"""`Rows`: any source as numeric blocks, with the passes that can be made over it."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TypeVar

from lineal.data.block import Block
from lineal.errors import DataError
from lineal.formula import Design, Recipe
from lineal.moments import NotFiniteError

S = TypeVar("S")
T = TypeVar("T")

WEIGHTS = "(weights)"
"""What weights are called when they came as a vector and not as a named column."""


class Rows(ABC):
    """A source of blocks. `work` runs in threads or on a cluster, so it must not change shared state.

    With `hasty=True`, `work` may first get a block that was not screened for NaN and infinity. It must then raise
    `NotFiniteError`, as `Block.moments` and `Block.combine` do, and gets the screened block. That saves a pass.
    """

    design: Design | None
    """None until a first pass has found the levels: see `lineal.data.survey`."""
    recipe: Recipe | None = None
    weights: str | None = None
    """The name of the weights, if there are any."""
    clusters: tuple[str, ...] = ()
    """The names of the cluster columns."""
    in_memory: bool = True
    height: int | None = None
    """The number of input rows, where that is known without a pass."""
    float32: frozenset[int] = frozenset()
    """The stored dense columns that carry the rounding noise of float32."""

    @property
    def least_width(self) -> int:
        """The number of columns, or before the levels are known, what the formula has without them."""
        return self.design.width if self.design else len(self.recipe.slots) if self.recipe else 0

    @abstractmethod
    def map(self, work: Callable[[Block], T], *, hasty: bool = False) -> Iterator[T]:
        """One pass that yields the result of each block, in order."""

    @abstractmethod
    def map_merge(
        self, work: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add, *, hasty: bool = False
    ) -> T | None:
        """One pass that merges the results in order. None if there are no blocks."""

    def blocks(self) -> Iterator[Block]:
        """One pass that yields the screened blocks."""
        return self.map(lambda block: block)

    def fix(self, design: Design) -> None:
        """Code later passes to this design."""
        self.design = design

    def check_rereadable(self, job: str) -> None:  # noqa: B027
        """Raise a `DataError` now if `job`, which takes more than one pass, cannot be done."""

    def count_rows_first(self) -> None:  # noqa: B027
        """Call before a pass that relies on `Block.start`, which a cluster knows only after counting."""


def on_blocks(prepare: Callable[[S, bool], Block], work: Callable[[Block], T], hasty: bool) -> Callable[[S], T]:
    """`work` as a function of raw chunks. `prepare` makes a block, and is told whether it may skip screening."""

    def run(chunk: S) -> T:
        nonlocal hasty
        if hasty:
            try:
                return work(prepare(chunk, True))
            except NotFiniteError:
                hasty = False  # More gaps are likely, so later chunks are screened first.
        try:
            return work(prepare(chunk, False))
        except NotFiniteError:
            raise DataError(
                "Some values are so large that their products overflow; the limit is about 1e140. "
                "Rescale the largest columns."
            ) from None

    return run
