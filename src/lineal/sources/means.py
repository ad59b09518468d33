"""The labels of rows that summarise others, and the test of a row of means: a grade may be called Average too."""

from __future__ import annotations

import numpy as np

from lineal.kernels import Floats, Ints, Mask

TOTAL = r"(?i-u:\b(?:(?:sub|grand)?tot(?:aa?l[est]?|aux)|(?:zwischen|ins)?(?:summe|gesamt)\w*|suma?|ergebnis)\b)|^All$"
MEAN = r"(?i-u:\b(?:averages?|avg|means?|durchschnitt|mittelwert|moyenne|promedio|gemiddelde)\b)"
STATISTIC = r"(?i)^\W*(?:min(?:imum)?|max(?:imum)?|median|count|anzahl|n|sd|std?\.? ?(?:dev\w*)?|standard dev\w*)\W*$"
"""Labels that count only among the totals and means at the foot of a table."""
DWARFS = 2.5
"""More than 2, as each value in a series that doubles is near the sum of those before it."""
_FEWEST, _MANY, _NEARLY, _UNLIKELY = 3, 10, 0.1, 0.01


class Means:
    """One pass over a table. Its rows come as columns of numbers, zero where blank, and then a column of ones."""

    def __init__(self, first: Floats) -> None:
        self._first = first
        self._sums = self._at_label = np.zeros((2, first.shape[1]))
        """The sums of the rows of data over their counts of numbers; and the same as of the last labelled row."""
        self.are_regular: bool | None = None
        """Whether each group of rows ends in its means; False once the label has been seen on data."""
        self.doubtful: int | None = None
        """A row at the foot that alone has the label, and is near the means without holding them beyond chance."""
        self.is_chance = False

    def find(self, values: Floats, labelled: Ints, totals: Ints, foot: int) -> Ints:
        """The `labelled` rows that hold means. Labelled `totals` are no data, and row `foot` is the last that is."""
        found = labelled[:0]
        if len(labelled) and self.are_regular is not False:
            data = values.copy()
            data[labelled] = data[totals] = 0
            found = self._judge(values[labelled], labelled, data, foot)
        self._sums = self._sums + _tally(values)
        if len(others := np.append(found, totals)):
            self._sums -= _tally(values[others])
        return found

    def _judge(self, own: Floats, rows: Ints, data: Floats, foot: int) -> Ints:
        above = self._sums + np.stack([data.cumsum(0)[rows], (data != 0).cumsum(0)[rows]], axis=1)
        groups, self._at_label = np.diff(above, axis=0, prepend=[self._at_label]), above[-1]
        agree = _are_means(own, groups) | _are_means(own, above)
        if self.are_regular:
            return rows[agree]
        if len(rows) == 1 and rows[0] <= foot:  # Among the data, a lone row must be beyond chance.
            whole = (self._sums + _tally(data))[None]
            agree |= _are_means(own, whole) & (whole[:, 0, -1] >= _FEWEST)
            is_sure = foot == len(data) or np.count_nonzero(own != own.round(1)) or np.count_nonzero(own) > 3
            self.are_regular = bool(agree[0] and is_sure and not 0 < above[0, 0, -1] < _FEWEST)
        elif not (agree.all() and groups[:, 0, -1].max() >= _FEWEST):
            self.are_regular = False
            if len(rows) == 1 and above[0, 0, -1] >= _MANY and _are_means(own, above, _NEARLY)[0]:
                self.doubtful = int(rows[0])
        elif len(rows) == 1 and _chance(own[0], np.vstack([self._first, data])) > _UNLIKELY:
            self.are_regular, self.doubtful, self.is_chance = False, int(rows[0]), True
        elif rows[0] < foot:
            self.are_regular = True
        return rows[:0] if self.are_regular is False else rows

    def forget(self) -> None:
        """Start the sums afresh."""
        self._sums = np.zeros_like(self._sums)

    def follow(self, earlier: Means) -> None:
        """Take in the rows before those that have been seen."""
        self._sums, self._at_label = self._sums + earlier._sums, earlier._at_label
        self.are_regular = earlier.are_regular


def _tally(values: Floats) -> Floats:
    return np.array([values.sum(0), [np.count_nonzero(column) for column in values.T]])


def _chance(row: Floats, data: Floats) -> float:
    """How often a row of whole numbers, drawn from the range of the data, would be these means as rounded."""
    if (row % 1).any() or (data % 1).any():
        return 0.0
    return float(np.prod([1 / (np.ptp(column[column != 0]) + 1) for column in data.T[row != 0]]))


def _are_means(values: Floats, tallies: Floats, tolerance: float = 1e-6) -> Mask:
    """Which rows hold these means, as rounded for display, in every column that they fill. A blank may be a zero."""
    own, sums, rows = values[:, :-1], tallies[:, 0, :-1], tallies[:, 0, -1:]
    ends = sums / np.maximum(rows, 1), sums / np.maximum(tallies[:, 1, :-1], 1)
    rounding = np.select([own == own.round(digits) for digits in range(4)], [0.5001 / 10**k for k in range(4)])
    slack = np.maximum(rounding, tolerance * abs(own))
    near = (np.minimum(*ends) - slack <= own) & (own <= np.maximum(*ends) + slack)
    return np.asarray(
        ((own == 0) | near | (abs(own - sums) <= slack)).all(1) & (near & (own != 0)).any(1) & (rows[:, 0] > 0)
    )
