"""What a rolling fit's options mean: which rows are in a window, and how their weights decay."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lineal.errors import LinealError, quote
from lineal.kernels import Floats, Ints
from lineal.moments import Labels
from lineal.moments.windows import Timeline, find_bounds
from lineal.options import is_number, whole
from lineal.sources.times import Clock
from lineal.sources.variables import HOLDS

_SECOND, _DAY, _LONGEST = 10**9, 86_400 * 10**9, 2**62
_MONTH = _DAY * 146_097 // 4_800
_MOST_DAYS = 3_000_000
_UNITS = {
    "months?|mo": ("months", 1),
    "quarters?|q": ("months", 3),
    "years?|y": ("months", 12),
    "days?|d": ("days", 1),
    "weeks?|w": ("days", 7),
    "hours?|h": ("nanoseconds", 3600 * _SECOND),
    "minutes?|min|(?-i:m)": ("nanoseconds", 60 * _SECOND),
    "seconds?|sec|s": ("nanoseconds", _SECOND),
    "milliseconds?|(?-i:ms)": ("nanoseconds", 10**6),
    "microseconds?|us": ("nanoseconds", 10**3),
    "nanoseconds?|ns": ("nanoseconds", 1),
    "i": ("number", 1),
}
_PART = r"([0-9]{1,30}(?:\.[0-9]{1,30})?) ?([A-Za-z]+) ?"


class TimeSpan(NamedTuple):
    """A length of time, or with `number` a distance between numbers."""

    months: Fraction = Fraction(0)
    days: Fraction = Fraction(0)
    nanoseconds: Fraction = Fraction(0)
    number: Fraction = Fraction(0)

    @staticmethod
    def of(option: str, given: Any) -> TimeSpan:
        """From text such as `90d` or `1h30m`, or from a timedelta."""
        text, parts = _spelt(given), dict.fromkeys(TimeSpan._fields, Fraction(0))
        found = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text) else []
        units = [[one for names, one in _UNITS.items() if re.fullmatch(names, unit, re.I)] for _, unit in found]
        for (amount, _), ((field, size),) in zip(found, units, strict=True) if all(units) else ():
            parts[field] += Fraction(amount) * size
        span = TimeSpan(**parts)
        if not any(span) or span.months % 1 or (span.number and any(span[:3])):
            raise LinealError(
                f"`{option}` must be a number of rows, or a span such as 30m, 12h, 90d, 2w, 6mo or 1y, not "
                f"{quote(given)}. Minutes are `m`, and whole months `mo`."
            )
        return span

    def length(self, clock: Clock) -> Fraction:
        """On a clock, with months of the average length."""
        return self.number or (self.months * _MONTH + self.days * _DAY + self.nanoseconds) / clock.tick

    def follows_calendar(self, clock: Clock) -> bool:
        """Whether its length depends on where it ends."""
        return bool(self.months or (self.days and clock.zone)) and self.length(clock) * clock.tick < _MOST_DAYS * _DAY

    def before(self, times: NDArray[Any], clock: Clock, margin: bool) -> NDArray[Any]:
        """The moments that lie this long before the times; with a `margin`, none is later than that of a later time."""
        if times.dtype.kind == "f":
            return np.asarray(times - float(self.length(clock)))
        back: Any = min(math.ceil(self.length(clock)), 2 * _LONGEST - 1)
        if self.follows_calendar(clock):
            scale = 1000 // clock.tick
            distinct, codes = Labels.of(times // scale)
            moments = pl.Series(distinct).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(clock.zone or "UTC")
            earlier = moments.dt.offset_by(f"-{self.months}mo{self.days // 1}d").dt.epoch("us").to_numpy()
            rest = math.ceil(((self.days % 1 + 2 * margin) * _DAY + self.nanoseconds) / clock.tick)
            back = (np.minimum(distinct - earlier, _LONGEST // scale) * scale + min(rest, _LONGEST - 1))[codes]
        return np.asarray(np.maximum(times, back - _LONGEST - _LONGEST) - back)


def _spelt(span: Any) -> str:
    """A timedelta is elapsed time, so its days have 24 hours in any zone."""
    if isinstance(span, timedelta):
        return f"{span // timedelta(microseconds=1)}us{getattr(span, 'nanoseconds', 0)}ns"
    return str(span)


@dataclass(frozen=True)
class Window:
    """A number of rows or a span; or else all the rows so far, whose weights may have a half-life."""

    length: int | TimeSpan | None
    half_life: float | TimeSpan | None
    min_obs: int | None

    @staticmethod
    def of(window: Any, half_life: Any, min_obs: Any) -> Window:
        """From the options as they were given."""
        if window is not None and half_life is not None:
            raise LinealError("Give `window` or `half_life`, not both: with a half-life, rows fade and never leave.")
        if window is not None:
            window = min(whole("window", window, 1), _LONGEST) if _is_count(window) else TimeSpan.of("window", window)
        if half_life is not None and not _is_count(half_life):
            half_life = TimeSpan.of("half_life", half_life)
        elif half_life is not None and not half_life > 0:
            raise LinealError(f"`half_life` must be above 0, not {quote(half_life)}.")
        most = window if isinstance(window, int) else math.inf
        return Window(window, half_life, None if min_obs is None else whole("min_obs", min_obs, 1, most))

    @property
    def takes_ties(self) -> bool:
        """Whether a window has all the rows of its last period. One that counts rows ends with its own."""
        return not isinstance(self.length, int) and isinstance(self.half_life, TimeSpan | None)

    def check(self, clock: Clock | None) -> None:
        """Refuse a span that the order cannot measure."""
        for option, span in ("window", self.length), ("half_life", self.half_life):
            if not isinstance(span, TimeSpan):
                continue
            if clock is None:
                raise LinealError(f"`{option}` is a span, so it needs `order`: the column that holds each row's time.")
            kind, name = clock.variable.kind, quote(clock.variable.name)
            if kind == "number" and not span.number:
                raise LinealError(
                    f"`{option}` is a span of time, but {name} holds plain numbers. For a span in their own unit, "
                    "write it like `90i`; or convert the column to dates."
                )
            if kind != "number" and (span.number or (span.months and kind == "duration")):
                raise LinealError(f"{name} holds {HOLDS[kind]}, so give `{option}` a unit such as `h` or `d`.")

    def bounds(self, starts: Ints, times: NDArray[Any], clock: Clock | None, margin: bool = False) -> Ints:
        """Those of `find_bounds`, for sorted times. Without a clock there are none."""
        out, length = np.empty((3, starts[-1]), np.int64), self.length if isinstance(self.length, int) else _LONGEST
        edges = self.length.before(times, clock, margin) if clock and isinstance(self.length, TimeSpan) else times[:0]
        find = find_bounds.sized(math.inf if starts[-1] > 100_000 else starts[-1] / 5)
        find(starts, times, edges, length, self.takes_ties, out)
        return out

    def earliest(self, line: Timeline, times: NDArray[Any], clock: Clock | None) -> Ints:
        """The first row that each row's window or any later one can have. One by the calendar may step back."""
        steps_back = clock and isinstance(self.length, TimeSpan) and self.length.follows_calendar(clock)
        first: Ints = (self.bounds(line.starts, times, clock, margin=True) if steps_back else line.bounds)[0]
        return first

    def decays(self, height: int, times: NDArray[Any], clock: Clock | None) -> Floats:
        """What each sorted row multiplies the weights of those before it by."""
        if not isinstance(self.half_life, TimeSpan):
            return np.full(height, 0.5 ** (1 / self.half_life)) if self.half_life else np.empty(0)
        assert clock is not None
        elapsed: Floats = np.diff(times, prepend=times[:1]).clip(0)
        return np.exp2(elapsed / -float(self.half_life.length(clock)))


def _is_count(given: Any) -> bool:
    return not isinstance(given, np.timedelta64) and is_number(given)
