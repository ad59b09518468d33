"""What a predictor does to the response, in sentences."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from lineal.kernels import Floats
from lineal.output.document import Document, Grid
from lineal.output.page import folded, paragraphs
from lineal.results.figures.surface import Effect, View, heights
from lineal.results.figures.wording import amount
from lineal.results.prediction import FittedLine

_LISTED_LEVELS, _MOST_LEVELS = 12, 1000
_PERIODS = ((365.25, "year"), (7.0, "week"), (1.0, "day"), (1 / 24, "hour"))
_TURN = 0.1
"""The share of its range by which a curve must turn back to be described in parts."""
_JUMP = 5
"""A step is a jump if it is so many times any other."""
UNDETERMINED = "Its effect cannot be separated from those of other columns, which determine it in these rows."


@dataclass
class Statement:
    """The sentences about one group of one effect."""

    model: FittedLine
    view: View
    effect: Effect
    formula: Floats
    """The group's mean predictions over the grid, as functions of the coefficients, on the formula's scale."""
    shown: Floats
    """The same in the response's own units."""
    opening: str = ""
    """What names the group."""

    def __post_init__(self) -> None:
        ends = self.view.scale.ends(np.arange(3.0)) if self.view.scale else np.zeros(3)
        self._in_percent = bool(ends[0] > 0 and math.isclose(ends[1] ** 2, ends[0] * ends[2]))
        self._functions = self.formula if self._in_percent else self.shown
        self._values = heights(self.model, self.shown, None, 0)[0]

    def to_html(self) -> str:
        """A paragraph, and for several levels a table."""
        levels = self.effect.across.axis.levels
        text = self._of_levels() if levels else self._of_number()
        text = f"{self.opening}: {text[0].lower()}{text[1:]}" if self.opening else text
        return paragraphs(text) + (self._table() if len(levels) > 2 else "")

    def _change(self, difference: Floats) -> Floats:
        """An estimate and any bounds, in percent for a logarithm."""
        change = heights(self.model, difference, self.view.interval, self.view.level)
        if self._in_percent and self.view.scale:
            change = 100 * (self.view.scale.ends(change) / self.view.scale.ends(np.zeros(1)) - 1)
        return np.concatenate([change[:1], np.sort(change[1:], axis=0)])

    def _size(self, value: float, signed: bool = False) -> str:
        text = amount(value)
        if self._in_percent and math.isfinite(value):
            text = f"{value:.1f}%" if 1 <= abs(value) < 100 else f"{amount(value, 2 + (abs(value) > 1))}%"
        return "+" * bool(signed and value > 0) + text

    def _claim(self, subject: str, difference: Floats, units: str = "") -> str:
        """That `subject` raises or lowers the response, and by how much."""
        (estimate, *bounds), response = self._change(difference).tolist(), self.view.response
        if math.isnan(estimate):
            return UNDETERMINED
        if estimate == 0:
            return f"{subject} makes no difference to {response} in this model."
        interval = f" ({100 * self.view.level:g}% interval: {{}} to {{}})" * bool(bounds and math.isfinite(bounds[0]))
        if interval and bounds[0] < 0 < bounds[1]:
            sizes = self._size(estimate, True) + interval.format(*(self._size(one, True) for one in bounds))
            return f"{subject} makes no clear difference to {response}: the estimate is {sizes}."
        sizes = self._size(abs(estimate)) + interval.format(*map(self._size, sorted(map(abs, bounds))))
        return f"{subject} {'raises' if estimate > 0 else 'lowers'} {response} by {sizes}{units}."

    def _between(self, subject: str, a: int, b: int) -> str:
        before, after = self._values[[a, b]].tolist()
        units = ""
        if abs(after - before) > 0:
            digits = 3 + int(min(math.log10(max(abs(before / (after - before)), 1)), 4))
            units = f", from {amount(before, digits)} to {amount(after, digits)} on average"
        return self._claim(subject, self._functions[b] - self._functions[a], units)

    def _of_levels(self) -> str:
        name, levels = self.effect.x.title, self.effect.across.axis.levels
        if len(levels) == 1:
            return "It has one value only, so it makes no difference."
        if len(levels) == 2 and self.effect.x.is_condition:
            return self._between(f"Meeting the condition “{name}”", 0, 1)
        if len(levels) == 2:
            return self._between(f"Changing {name} from “{levels[0]}” to “{levels[1]}”", 0, 1)
        if np.isfinite(self._values).sum() < 2:
            return UNDETERMINED
        low, high = int(np.nanargmin(self._values)), int(np.nanargmax(self._values))
        if self._values[low] == self._values[high]:
            return f"It makes no difference to {self.view.response} in this model."
        some = "Of the levels that the data can compare, predicted" if np.isnan(self._values).any() else "Predicted"
        _, *bounds = self._change(self._functions[high] - self._functions[low]).tolist()
        return (
            f"{some} {self.view.response} is highest for “{levels[high]}”, at {amount(self._values[high], 4)}, "
            f"and lowest for “{levels[low]}”, at {amount(self._values[low], 4)}."
        ) + " A gap of that size could be chance." * bool(bounds and bounds[0] < 0)

    def _table(self) -> str:
        """Each level against the first that has a prediction."""
        levels, first = self.effect.across.axis.levels, int(np.isfinite(self._values).argmax())
        changes = self._change(self._functions[:_MOST_LEVELS] - self._functions[first]).T.tolist()
        rows = []
        for k, (estimate, *bounds) in enumerate(changes):
            ends = (
                [" to ".join(self._size(one, True) for one in bounds) if math.isfinite(bounds[0]) else "-"]
                if bounds
                else []
            )
            rows.append([levels[k], amount(self._values[k], 4), *[self._size(estimate, True), *ends] * (k != first)])
        rows += [[f"... {len(levels) - len(rows):,} more"]] * (len(levels) > len(rows))
        header = [self.effect.x.title, "predicted", f"against {levels[first]}", f"{100 * self.view.level:g}% interval"]
        table = Document("", [Grid(header[: 3 + bool(self.view.interval)], rows)]).to_html()
        shown = table if len(levels) <= _LISTED_LEVELS else folded(f"The {len(levels):,} levels", table)
        return shown * bool(np.isfinite(self._values).sum() > 1)

    def _of_number(self) -> str:
        x, usable = self.effect.x, np.flatnonzero(self.effect.across.usable)
        grid, marks = self.effect.across.axis.grid[usable], x.landmarks(self.effect.sample, 0.05)
        if len(marks) == 1:
            return "It has one value only, so it makes no difference."
        typical, functions = float(marks[len(marks) // 2]), self._functions[usable]
        step, subject = self._step(float(np.ptp(marks)))
        shapes = [(grid, step, typical + step, subject)]
        if grid[0] > 0:
            shapes.append((np.log(grid), math.log(1.1), typical * 1.1, f"Each 10% increase in {x.title}"))
        for line, step, raised, subject in shapes:
            slope = (functions[-1] - functions[0]) / (line[-1] - line[0])
            bend = functions - functions[0] - np.outer(line - line[0], slope)
            if (np.abs(bend) <= 1e-9 * np.abs(functions).max(axis=0)).all():
                gain = np.ptp(np.interp([typical, raised], grid, self._values[usable]))
                units = f", or about {amount(gain, 2)} at a typical {x.title} of {x.written(typical)}"
                return self._claim(
                    subject, slope * step, units * bool(self._in_percent and gain > 0 and raised <= grid[-1])
                )
        return self._of_curve(usable[(grid >= marks[0]) & (grid <= marks[-1])].tolist())

    def _step(self, spread: float) -> tuple[float, str]:
        """A round change that is small beside the spread of the rows."""
        axis = self.effect.across.axis
        if axis.kind == "date":
            days, period = next((one for one in _PERIODS if spread > 2 * one[0]), _PERIODS[-1])
            return days, f"Each later {period} of {axis.name}"
        step = max(10.0 ** math.floor(math.log10(spread / 2)), float((axis.values % 1 == 0).all()))
        return step, f"Each increase of {amount(step)}{' s' * (axis.kind == 'duration')} in {axis.name}"

    def _of_curve(self, places: list[int]) -> str:
        """The change over the range of most rows, in parts where the curve turns back."""
        x, grid = self.effect.x, self.effect.across.axis.grid
        known = [k for k in places if np.isfinite(self._values[k])]
        stops = {places[0], places[-1]}
        if len(known) > 1 and not (x.is_seasonal and grid[places[-1]] - grid[places[0]] >= 364):
            stops, values = {known[0], known[-1]}, self._values[known]
            for k in (int(values.argmin()), int(values.argmax())):
                stops |= {known[k]} if np.abs(values[k] - values[[0, -1]]).min() > _TURN * np.ptp(values) else set()
            steps = np.abs(np.diff(values))
            if len(steps) > 2 and np.sort(steps)[-1] > max(_TURN * np.ptp(values), _JUMP * np.sort(steps)[-2]):
                stops |= set(known[int(steps.argmax()) :][:2])
        spread, whole = float(np.ptp(grid[places])), self.effect.across.axis.kind == "date"
        digits = 1 - math.floor(math.log10(spread or 1))

        def name(k: int) -> str:
            near = round(float(grid[k]), max(digits, 0) if whole else digits)
            return x.written(grid[k]) if k in (places[0], places[-1]) or near == grid[k] else f"about {x.written(near)}"

        def subject(a: int, b: int) -> str:
            if name(a).removeprefix("about ") == name(b).removeprefix("about "):
                return f"Passing {name(b)} in {x.title}"
            return f"Moving {x.title} from {name(a)} to {name(b)}"

        claims = (self._between(subject(a, b), a, b) for a, b in itertools.pairwise(sorted(stops)))
        return " ".join(dict.fromkeys(claims)) or UNDETERMINED
