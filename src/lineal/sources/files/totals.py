"""Rows that hold the sums of other rows. A label alone never makes one, as a firm may be called Total."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np
import polars as pl

from lineal.errors import DataError
from lineal.kernels import Floats, Ints, Mask
from lineal.sources.files.header import looks_numeric
from lineal.sources.files.part import Batch, Part
from lineal.sources.means import DWARFS, MEAN, STATISTIC, TOTAL, Means
from lineal.sources.numbers import parse

_MANY = 5
"""So many rows do not add up by chance to a value that dwarfs them."""
_NOTES = 30
_NONE = np.empty(0, np.int64)
_FOLLOWED = 4
"""In a long file, so many of the used columns are summed."""


def labelled(cells: pl.DataFrame, label: str = TOTAL) -> Ints:
    """The rows that have such a label in any cell."""
    found = pl.concat(cells.get_columns()).str.contains(label).arg_true()
    return np.unique(found.to_numpy().astype(np.int64) % max(cells.height, 1))


def has_groups(part: Part) -> bool:
    """Whether the first rows may have subtotals or means among them."""
    totals = Totals(part, range(len(part.header)))
    return bool(len(totals.marks) or len(totals.first_means))


class Totals:
    """One pass over a file, with running sums: of some numeric columns, and after those a count of the rows.

    `earlier` are the batches before those of a worker's piece. They are read only if the piece may hold a total.
    """

    def __init__(self, part: Part, used: Sequence[int], earlier: Iterable[Batch] | None = None) -> None:
        self._part, self._used, self._earlier = part, used, earlier
        sample = part.sample.frame
        is_labelled = len(labelled(sample, f"{TOTAL}|{MEAN}"))
        self.marks, means = (labelled(sample, label) if is_labelled else _NONE for label in (TOTAL, MEAN))
        every = part.is_whole and is_labelled
        self._columns = _numeric(sample, range(sample.width)) if every else _numeric(sample, used)[:_FOLLOWED]
        self._first = self._values(sample, self._columns)
        self._sums = self._at_mark = self._marked = np.zeros(len(self._columns) + 1)
        """Those of the rows without a label, the same as of the last label, and those of the rows with one."""
        self._means, self._in_foot = Means(self._first), False
        self.first_means = self._take_means(
            part.sample, self._first, self.marks, means, part.is_whole and is_labelled > 0
        )
        self._usual = ~np.isin(np.arange(sample.height), [*self.marks, *self.first_means, _last(self._first)])
        self._largest = abs(self._first[self._usual, :-1]).max(0, initial=0)
        self._subtotals: bool | None = None
        if earlier is not None:
            self._means.forget()

    def beside(self, batches: Iterable[Batch], ends: bool) -> Iterator[tuple[Batch, Sequence[int]]]:
        """Each batch with its rows that are totals. `ends` says whether the last batch ends the file."""
        for batch, following in pairwise(chain((one for one in batches if one.frame.height), [None])):
            assert batch is not None
            is_near_end = ends and (following is None or following.frame.height < _NOTES)
            yield batch, self._find(batch, ends and following is None, is_near_end)

    def _values(self, frame: pl.DataFrame, columns: Sequence[str]) -> Floats:
        """These columns, zero where they hold no number, and a column of ones."""
        values = np.ones((frame.height, len(columns) + 1), order="F")
        for k, cells in enumerate(map(frame.get_column, columns)):
            if cells.dtype == pl.String:
                cells = cells.str.strip_chars()
                cells = cells.set(cells.is_in(self._part.options.missing), None)
                cells = parse(cells, self._part.decimal, "%" * ("%" in str(cells.drop_nulls().first())))
            values[:, k] = cells.to_numpy()
        values[~(abs(values) < 1e200)] = 0  # Sums of larger ones could overflow.
        return values

    def _find(self, batch: Batch, is_last: bool, is_near_end: bool) -> Sequence[int]:
        if batch is self._part.sample:
            return [*self.first_means, *self._find_sums(batch, self._first, self.marks, is_last)]
        values = self._values(batch.frame, self._columns)
        marks, means = self._search(batch, values, is_near_end)
        outsized = is_last and bool((abs(values[_last(values), :-1]) > DWARFS * self._largest).any())
        if self._earlier is not None and (len(marks) or len(means) or outsized):
            before = Totals(self._part, self._used)
            for _ in before.beside(self._earlier, False):
                pass
            self._sums, self._at_mark, self._marked = self._sums + before._sums, before._at_mark, before._marked
            self._subtotals, self._earlier = before._subtotals, None
            self._means.follow(before._means)
        means = self._take_means(
            batch, values, marks, means, is_near_end and (self._in_foot or len(marks) + len(means) > 0)
        )
        return [*means, *self._find_sums(batch, values, marks, is_last)]

    def _take_means(self, batch: Batch, values: Floats, marks: Ints, means: Ints, has_foot: bool) -> Ints:
        """The rows of means, and of other statistics at the foot of the table. They are cleared from `values`."""
        others, foot = _NONE, len(values)
        if has_foot:
            tail = np.arange(len(values))[-_NOTES:]
            others = tail[labelled(batch.cells(tail), STATISTIC)]
            data = np.setdiff1d(tail[values[tail, :-1].any(1)], [*marks, *means, *others])
            foot = int(data.max(initial=tail[0] - 1))
            named = np.append(marks, means)
            first = -1 if self._in_foot and foot < 0 else named[named > foot].min(initial=len(values))
            foot = int(others[others < first].max(initial=foot))
            others = np.setdiff1d(others[others > foot], named)
        found = self._means.find(
            values, np.setdiff1d(means, marks) if len(means) else means, np.append(marks, others), foot
        )
        if (row := self._means.doubtful) is not None and self._part.options.last_line != batch.line(row):
            how = (
                "may be that of the rows above only by chance"
                if self._means.is_chance
                else "is not quite that of the rows above"
            )
            raise DataError(
                f"The row at {self._part.place(batch.line, row)} is labelled as a mean, but {how}. "
                f"{self._part.ways_to_end(batch.line(row))}"
            )
        began = self._in_foot and foot < 0
        self._in_foot = has_foot and (began or found.max(initial=-1) > foot or self._has_total(values, marks, foot))
        if self._in_foot:
            found = np.append(found, others)
        values[found] = 0
        return found

    def _has_total(self, values: Floats, marks: Ints, foot: int) -> bool:
        """Whether a labelled row below the `foot` sums the data."""
        above = self._sums + values[: foot + 1].sum(0) - values[marks[marks <= foot]].sum(0)
        return bool(_same(values[marks[marks > foot], :-1], above[:-1]).any())

    def _find_sums(self, batch: Batch, values: Floats, marks: Ints, is_last: bool) -> Sequence[int]:
        found = self._judge(batch, values, marks) if len(marks) else []
        self._sums = self._sums + values.sum(0) - values[marks].sum(0)
        if is_last:
            outsized = bool((abs(values[last := _last(values), :-1]) > DWARFS * self._largest).any())
            self._check_first_row(self._sums)
            if last not in marks:
                return [*found, last] if self._ends_in_sums(batch, last, values[last], outsized) else found
            if last not in found:
                self._check_last_row(batch, last)
        return found

    def _search(self, batch: Batch, values: Floats, is_near_end: bool) -> tuple[Ints, Ints]:
        """The rows labelled as totals, and as means. Reading every cell is slow, so first a few rows are tried."""
        label = TOTAL if self._means.are_regular is False else f"{TOTAL}|{MEAN}"
        if not (self._subtotals or self._means.are_regular):
            sizes, tail = abs(values[:, :-1]), range(len(values))[-_NOTES:] if is_near_end else ()
            rows = [*sizes.argmax(0)[sizes.max(0) > DWARFS * self._largest], *tail]
            if not (rows and len(labelled(batch.cells(np.unique(rows)), label))):
                return _NONE, _NONE
        cells = batch.cells(None)
        return labelled(cells), _NONE if label == TOTAL else labelled(cells, MEAN)

    def _judge(self, batch: Batch, values: Floats, marks: Ints) -> list[int]:
        """The labelled rows that sum all the rows above, or, if that is the rule, those since the last label."""
        own = values[marks]
        above = self._sums + values.cumsum(0)[marks] - own.cumsum(0)
        groups, marked = np.diff(above, axis=0, prepend=[self._at_mark]), self._marked + own.cumsum(0) - own
        self._at_mark, self._marked = above[-1], self._marked + own.sum(0)
        if batch is self._part.sample and len(marks) > 1:
            self._check_first_row(groups[1])
        grand = (marked[:, -1] > 0) & (self._adds_up(own, above) | self._adds_up(own, above + marked))
        grand[:-1] &= grand.mean() >= 0.5  # Among many rows of a firm called Total, one may match by chance.
        adds_up = self._adds_up(own, groups, expected=True)
        if self._subtotals is None and len(votes := adds_up[(groups[:, -1] > 1) & ~grand]):
            self._subtotals = bool(votes.mean() >= 0.5 and self._adds_up(own, groups).any())
        if self._subtotals and len(others := marks[~(adds_up | grand)]):
            raise DataError(
                f"The row at {self._part.place(batch.line, int(others[0]))} is labelled as a total. Unlike other such "
                "rows, it is not the sum of those above it. Delete it, or if it is data, change its label."
            )
        return list(marks if self._subtotals else marks[grand])

    def _adds_up(self, values: Floats, sums: Floats, expected: bool = False) -> Mask:
        """Which rows hold these sums: in most of their columns, counting means, or in one beyond chance.

        A column of small whole numbers often adds up by chance, so alone it counts only where a total is `expected`.
        """
        values, sums, count = values[..., :-1], sums[..., :-1], sums[..., -1:]
        summed = _same(values, sums)
        most = 2 * (summed | _same(values * count, sums)).sum(-1, keepdims=True) > (values != 0).sum(-1, keepdims=True)
        sure = (count >= _MANY) & (abs(values) > DWARFS * self._largest)
        rare = (abs(values) > np.minimum(self._largest, 100)) | (values % 1 != 0)
        telling = (count > 1) & (rare | (summed.sum(-1, keepdims=True) > 1))
        return np.asarray((summed & (telling | expected) & (most | sure)).any(-1))

    def _ends_in_sums(self, batch: Batch, last: int, values: Floats, outsized: bool) -> bool:
        """Whether a last row without such a label is the sum of the rest in every column."""
        rest = self._sums + self._marked * (not self._subtotals) - values
        summed = _same(values, rest)[:-1]
        if not summed.any() or rest[-1] < 2 or (summed < (values[:-1] != 0)).any():
            return False
        cells = batch.cells(np.array([last]))
        written = [cells[name].str.contains("[0-9]").any() for name in self._columns]
        if (np.array(written) & (values[:-1] == 0) & (abs(rest[:-1]) > 1e-6 * self._largest)).any():
            return False  # A zero that is written out is no blank.
        pairs = zip(cells.row(0), self._part.sample.frame.row(0), strict=True)
        labels = [
            (cell, top) for k, (cell, top) in enumerate(pairs) if top and not (looks_numeric(top) and (k or cell))
        ]
        blank = bool(labels) and not any(cell for cell, _ in labels)
        return blank or bool(outsized and rest[-1] >= _MANY and summed.sum() > 1)

    def _check_first_row(self, sums: Floats) -> None:
        if 0 in self.marks and self._adds_up(self._first[0], sums):
            raise DataError(
                f"The row at {self._part.place(self._part.sample.line, 0)} is labelled as a total, and is the sum of "
                "the rows below it. Delete it, and any others like it."
            )

    def _check_last_row(self, batch: Batch, last: int) -> None:
        """Refuse a labelled row that is no exact sum, but is as large as one, unless `last_line` vouches for it."""
        sample = self._part.sample.frame
        columns, line = _numeric(sample, range(sample.width)), batch.line(last)
        usual = self._values(sample, columns)[self._usual, :-1]
        least = np.maximum(1.2 * abs(usual).max(0, initial=0), 0.8 * abs(usual).sum(0))
        large = (abs(self._values(batch.cells(np.array([last])), columns)[0, :-1]) > least) & (least > 0)
        if large.any() and len(usual) > 2 and self._part.options.last_line != line:
            raise DataError(
                f"The row at {self._part.place(batch.line, last)} looks like a total, but is not the sum of the rows "
                f"above. {self._part.ways_to_end(line)}"
            )


def _last(values: Floats) -> int:
    """The last row of the table. A few below it, without numbers, may hold notes."""
    filled = np.flatnonzero(values[-_NOTES:, :-1].any(axis=1))
    return len(values) - 1 if not len(filled) else max(len(values) - _NOTES, 0) + int(filled[-1])


def _same(values: Floats, sums: Floats) -> Mask:
    """Equal but for the rounding of what a spreadsheet shows, and not zero."""
    return abs(values - sums) < 1e-3 * abs(values)


def _numeric(sample: pl.DataFrame, positions: Iterable[int]) -> list[str]:
    first = {str(at): sample[str(at)].drop_nulls().head(20) for at in positions}
    return [name for name, cells in first.items() if any(map(looks_numeric, cells))]
