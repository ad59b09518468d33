"""Blocks from Dask arrays."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from lineal.data.arrays import ArrayRows, as_labels, as_numbers, as_vector, named_responses
from lineal.data.rows import WEIGHTS, Roles, Rows
from lineal.formula import Design
from lineal.moments import Block
from lineal.sources import ReadOptions
from lineal.sources.cluster import connected, cut_to, dask, merge_as_tree, sized
from lineal.sources.interop import align, is_dask, shuffles, unpaired
from lineal.sources.progress import progress

T = TypeVar("T")


class ClusterArrays(Rows):
    """A Dask array of predictors, and vectors of any kind that are cut to match it."""

    design: Design

    def __init__(self, design: Design, x: Any, roles: Roles, options: ReadOptions, carried: Sequence[int]) -> None:
        x = sized(x)[:, None] if x.ndim == 1 else sized(x).rechunk({1: -1})
        x = x[:, list(design.picked[1])] if design.picked else x
        self.design, self.ids, self._x, self._carried = design, tuple(roles.ids), x, carried
        self._address, self._chunk_rows, self._tolerant = options.scheduler, options.chunk_rows, roles.tolerant
        responses = {} if roles.response is None else named_responses(roles.response, design.responses)
        vectors = responses | roles.extras
        local = [name for name, values in vectors.items() if not is_dask(values)]
        vectors |= zip(local, align([(name, vectors[name]) for name in local]), strict=True)
        self._vectors = {name: cut_to(x.chunks[0], name, values) for name, values in vectors.items()}
        for name, values in self._vectors.items():
            if shuffles(values) != shuffles(x):
                raise unpaired(name)
        self.weights, self.n_responses = WEIGHTS if WEIGHTS in vectors else None, len(responses)
        self.float32 = frozenset(range(design.width) if x.dtype == np.float32 else ())

    def _pieces(self) -> list[Any]:
        design, ids, chunk_rows, carried = self.design, self.ids, self._chunk_rows, self._carried
        names, n_responses, tolerant = list(self._vectors), self.n_responses, self._tolerant

        def piece(start: int, x: Any, *parts: Any) -> ArrayRows:
            x, given = x.tocsr() if hasattr(x, "tocsr") else as_numbers("X", x), dict(zip(names, parts, strict=True))
            height = x.shape[0]
            numbers = {name: as_vector(name, given[name], height).astype(float) for name in names if name not in ids}
            w, ys = numbers.pop(WEIGHTS, None), list(numbers.values())
            y = np.column_stack(ys) if n_responses > 1 else ys[0] if ys else None
            groups = {name: as_labels(name, given[name], height, is_piece=True) for name in ids}
            return ArrayRows(design, [x], y, height, w, groups, chunk_rows, start, carried, tolerant)

        starts = [0, *itertools.accumulate(self._x.chunks[0][:-1])]
        arrays = (array.to_delayed(optimize_graph=False).ravel() for array in (self._x, *self._vectors.values()))
        parts = zip(starts, *arrays, strict=True)
        task = dask.delayed(piece, name="lineal-open")
        return [task(*part) for part, height in zip(parts, self._x.chunks[0], strict=True) if height]

    def map(self, work: Callable[[Block], T], *, unscreened: bool = False) -> Iterator[T]:
        with connected(self._address) as compute, progress() as show:
            for number, task in enumerate(tasks := self._pieces()):
                show(number / len(tasks))
                yield from compute(task).map(work, unscreened=unscreened)

    def map_merge(
        self, work: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add, *, unscreened: bool = False
    ) -> T | None:
        task = dask.delayed(lambda piece: piece.map_merge(work, merge, unscreened=unscreened), name="lineal-piece")
        return merge_as_tree(list(map(task, self._pieces())), merge, self._address)
