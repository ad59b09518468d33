"""Faults: infinite values and undefined transforms, which stop a `fit`, but only the groups or windows they are in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lineal.formula import Node
from lineal.kernels import Ints
from lineal.moments import Block

_NO_ROWS = np.empty(0, np.int64)
_FAULTY = "(faulty)"
"""A cause without rows. Like any other, it says that a block's responses may have gaps."""


class Fault(NamedTuple):
    """The rows of a chunk in which one column or expression is not finite."""

    rows: Ints
    describe: Callable[[int], str]
    """Gives the error of `fit` for one of them."""
    owner: str | int | None = None
    """The column, or the place of the response, that has a gap there instead. None if the rows were dropped."""


@dataclass(slots=True)
class FaultyBlock(Block):
    """A block whose input rows had faults."""

    faults: Sequence[Sequence[Fault]] = ()
    """Those that bear on each response."""

    def first_faults(self, codes: Ints) -> dict[tuple[int, int], str]:
        """The error for each group and response, in the order of their rows. `codes` has each input row's group."""
        met, found = [], dict[tuple[int, int], str]()
        for k, faults in enumerate(self.faults):
            for fault in faults:
                groups, at = np.unique(codes[fault.rows], return_index=True)
                pairs = zip(groups.tolist(), fault.rows[at].tolist(), strict=True)
                met += [(row, group, k, fault) for group, row in pairs if group >= 0]
        for row, group, k, fault in sorted(met, key=lambda one: one[0]):
            found[group, k] = found.get((group, k)) or fault.describe(row)
        return found


def groups_by_response(fits: Iterable[tuple[int, int]]) -> dict[int, list[int]]:
    """From pairs of a group and a response, each response's groups in order."""
    found: dict[int, list[int]] = {}
    for group, k in sorted(fits):
        found.setdefault(k, []).append(group)
    return found


def with_faults(block: Block, faults: Sequence[Fault], responses: Sequence[Node]) -> FaultyBlock:
    """The block with its faults. None counts against a response that is missing in that row."""
    found = FaultyBlock(*(getattr(block, one.name) for one in fields(Block)))
    owned: dict[str | int | None, list[Fault]] = {}
    for fault in faults:
        owned.setdefault(fault.owner, []).append(fault)
    found.causes = {**block.causes, _FAULTY: _NO_ROWS}
    for k, node in enumerate(responses):
        owners = [*(one.name for one in node.inputs() if one.op == "column"), None, k]
        lacking = np.concatenate([_NO_ROWS, *(block.causes.get(name, _NO_ROWS) for name in node.variables())])
        own = [one._replace(rows=np.setdiff1d(one.rows, lacking)) for key in owners for one in owned.get(key, ())]
        found.faults = [*found.faults, own]
    return found


def gapped(values: NDArray[Any]) -> NDArray[Any]:
    """A copy with NaN for infinity."""
    return np.where(np.isinf(values), np.nan, values)
