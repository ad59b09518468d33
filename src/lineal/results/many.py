"""`Fits`: a least-squares fit for each group and each response."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack

import numpy as np

from lineal.data import Roles, Rows, reopen_rows
from lineal.data.groups import Grouping, Responses
from lineal.data.opening import id_columns
from lineal.errors import DataError, LinealError, count, listing, quote
from lineal.formula import Variable
from lineal.kernels import Floats, Ints
from lineal.moments import Labels
from lineal.moments.labels import Levels
from lineal.options import check_choice
from lineal.output.document import Document
from lineal.output.tables import to_frame, with_index
from lineal.results.base import Result, UnknownNameError
from lineal.results.grouped import GroupedFits, fit_groups
from lineal.results.least_squares import Model, check_updatable
from lineal.results.many_prediction import GroupLines, ManyPredictor, Unfitted
from lineal.results.prediction import beside_input, roles_like
from lineal.sources import ReadOptions, SourceOptions
from lineal.sources.interop import is_instance, row_index
from lineal.sources.labels import as_level, identity
from lineal.sources.options import DEFAULTS

if TYPE_CHECKING:
    import polars as pl


class Fits(Result):
    """Many least-squares fits, as `lineal.fit_many` returns them. `fits[key]` is one of them, as a `Model`.

    A key is the value of each `by` column, and then the response if there are several.

    >>> import lineal
    >>> data = {"g": list("aaabbb"), "x": [0, 1, 2] * 2, "y": [1, 3, 5, 0, 1, 3]}
    >>> fits = lineal.fit_many("y ~ x", data, by="g")
    >>> list(fits), fits["b"].coef["x"], fits.coef["x"].to_list()
    (['a', 'b'], 1.5, [2.0, 1.5])
    """

    kind: ClassVar[str] = "many"
    """How it was fitted, as the model file and `to_dict` say it."""

    def __init__(self, fits: GroupedFits, by: Sequence[Variable]) -> None:
        self._fits, self._by, self._design, self._groups = fits, tuple(by), fits.design, fits.statistics.groups

    @property
    def formula(self) -> str:
        """The formula as typed, or one that describes the arrays."""
        return self._design.formula

    @property
    def by(self) -> list[str]:
        """The columns that give the groups. Vectors are called `group`, or `group_1` and so on."""
        numbers = [f"_{k + 1}" * (len(self._by) > 1) for k in range(len(self._by))]
        return [f"group{k}" if _is_vector(one) else one.name for one, k in zip(self._by, numbers, strict=True)]

    @property
    def responses(self) -> list[str]:
        """The name of each response."""
        return list(self._design.responses)

    @cached_property
    def _keys(self) -> pl.DataFrame:
        return _shown(self._by, self._groups).rename(dict(zip(map(str, range(len(self._by))), self.by, strict=True)))

    def _table(self, columns: Mapping[str, Any], terms: Sequence[str] | None = None) -> pl.DataFrame:
        from lineal.results.many_tables import labelled

        return labelled(self._keys, len(self._groups), self.responses, terms, columns)

    def _by_term(self, values: Floats) -> pl.DataFrame:
        own = values[:, :, 1 - self._design.intercept :]
        return self._table({name: own[:, :, k] for k, name in enumerate(self._design.coef_names)})

    @cached_property
    def coef(self) -> pl.DataFrame:
        """A row for each fit: the `by` columns, `response`, and a column for each coefficient, null where aliased."""
        from lineal.results.many_tables import gathered

        return self._by_term(gathered(self._fits, lambda one: one.estimates.coef))

    @cached_property
    def std_err(self) -> pl.DataFrame:
        """The standard errors, laid out as `coef`."""
        return self._by_term(self._fits.std_err)

    def table(self, level: float = 0.95) -> pl.DataFrame:
        """A row for each coefficient of each fit: the `by` columns, `response`, and the columns of `Model.table`."""
        from lineal.results.many_tables import coefficient_columns

        return self._table(coefficient_columns(self._fits, level), self._design.coef_names)

    def stats(self) -> pl.DataFrame:
        """A row for each fit: `n_obs`, `r_squared`, `sigma`, and a `note` that says why any number is null."""
        from lineal.results.many_tables import fit_columns

        return self._table(fit_columns(self._fits))

    def summary(self, *, full: bool = False) -> Document:
        """Each fit's coefficients, or past 20 fits their spread. `full` lists every fit, however many."""
        from lineal.results.many_tables import summary

        return summary(self._fits, self._keys, full)

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data: `stats` and `table` each hold a dict for every row of those tables."""
        import polars.selectors as cs

        from lineal.results.many_tables import set_notes

        counts, sandwich, stats = self._fits.statistics.header.counts, self._fits.sandwich, self.stats()
        tables = {"stats": stats, "table": self.table()}
        return {
            "kind": self.kind,
            "formula": self.formula,
            "by": self.by,
            "responses": self.responses,
            "cov": sandwich.name if sandwich else "classical",
            "n_obs": counts.n_used,
            "n_dropped": counts.n_missing,
            "missing": dict(sorted(counts.missing.items())),
            "notes": set_notes(self._fits, stats["note"], True),
        } | {name: table.with_columns(cs.temporal().cast(str)).to_dicts() for name, table in tables.items()}

    def __len__(self) -> int:
        return len(self._groups) * len(self._design.responses)

    def __iter__(self) -> Iterator[Any]:
        named = [(name,) for name in self.responses] if len(self.responses) > 1 or not self._by else [()]
        keys = (key + name for key in (self._keys.iter_rows() if self._by else [()]) for name in named)
        return (key if len(key) > 1 else key[0] for key in keys)

    def __contains__(self, key: object) -> bool:
        try:
            self._find(key)
        except UnknownNameError:
            return False
        return True

    def __getitem__(self, key: Any) -> Model:
        return self._fits.model(*self._find(key))

    def _find(self, key: Any) -> tuple[int, int]:
        """The places of a group and a response."""
        values, responses = list(key) if isinstance(key, tuple) else [key], self._design.responses
        if len(responses) == 1 and len(values) == len(self._by):
            values += responses
        if len(values) != len(self._by) + 1:
            parts = [*map(quote, self.by), *["the response"] * (len(responses) > 1 or not self._by)]
            example = repr(first)[1:-1] if isinstance(first := next(iter(self)), tuple) else repr(first)
            raise UnknownNameError(f"A key gives {' and '.join(parts)}, such as `fits[{example}]`.")
        if (name := values.pop()) not in responses:
            raise UnknownNameError(f"There is no response {quote(name)}. Choose from {listing(responses)}.")
        group = int(self._groups.find(list(map(_as_id, values, self._by)))[0]) if self._by else 0
        if group < 0:
            pairs = (f"{quote(column)} is {quote(value)}" for column, value in zip(self.by, values, strict=True))
            raise UnknownNameError(f"There is no group where {' and '.join(pairs)}. `stats()` lists the groups.")
        return group, responses.index(name)

    def _reopen(
        self, data: Any, roles: Roles, by: Any, options: ReadOptions, unseen_is_missing: bool = False
    ) -> tuple[Rows, Grouping]:
        """Other rows, and what finds their groups."""
        if by is None and any(map(_is_vector, self._by)):
            raise DataError("The groups were given as a vector. Give `by` for these rows too.")
        by = _by_name(by, self.by)
        ids = {one.name: one.name for one in self._by} if by is None else dict(id_columns("by", by))
        if len(ids) != len(self._by):
            raise DataError(f"`by` must give {count(len(self._by), 'column')}, as it did in the fit.")
        adding, fitted = roles.has_response, dict(zip(ids, self._by, strict=True))
        roles = replace(roles, ids=ids, fitted_ids=fitted, tolerant=True)
        rows = reopen_rows(self._design, data, roles, options, adding=adding, unseen_is_missing=unseen_is_missing)
        names = [one if isinstance(one, str) else name for name, one in ids.items()]
        return rows, Grouping.of(rows, names, list(zip(self._by, self._groups.columns, strict=False)), adding)

    @cached_property
    def _lines(self) -> dict[Responses, GroupLines]:
        return {which: GroupLines.of(fits) for which, fits in self._fits.batches.items()}

    def _predictor(self, data: Any, by: Any, unseen: str, options: ReadOptions) -> tuple[Rows, ManyPredictor]:
        check_choice("unseen", unseen, ("error", "nan"))
        rows, grouping = self._reopen(data, Roles(None, False), by, options, unseen == "nan")
        return rows, ManyPredictor(self.by, self._groups, grouping, self._lines, unseen == "nan")

    def predict(self, data: Any, *, by: Any = None, unseen: str = "error", **options: Unpack[SourceOptions]) -> Any:
        """Predict every row by its own group's fit: a vector, or for several responses a table with a column each.

        An array `X` gives an array. A group or a level that the fit did not have is an error, or NaN with
        `unseen="nan"`. `by` gives the groups of these rows, if they are not in the columns that the fit used.

        >>> import lineal
        >>> fits = lineal.fit_many("y ~ x", {"g": list("aabb"), "x": [0, 1] * 2, "y": [1, 3, 0, 1]}, by="g")
        >>> fits.predict({"g": ["b", "a", "c"], "x": [10, 10, 10]}, unseen="nan").tolist()
        [10.0, 21.0, nan]
        """
        rows, predictor = self._predictor(data, by, unseen, ReadOptions.of(options, self.predict))
        results = list(rows.map(predictor.predict))
        values = np.concatenate([np.empty((len(self.responses), 0)), *(part for part, _ in results)], axis=1)
        sum((missed for _, missed in results), Unfitted()).warn(self._design)
        if len(values) == 1 or not (self._design.spec or hasattr(data, "columns")):
            return values[0] if len(values) == 1 else values.T
        return with_index(to_frame(dict(zip(self.responses, values, strict=True))), row_index(data))

    def _beside_input(self, data: Any, unseen: str, options: ReadOptions) -> tuple[Rows, Iterator[pl.DataFrame]]:
        """For the command."""
        rows, predictor = self._predictor(data, None, unseen, options)
        names = [f"prediction_{name}" for name in self.responses] if len(self.responses) > 1 else ["prediction"]
        return rows, beside_input(rows, predictor.predict, names, Unfitted(), self._design)

    def update(
        self, data: Any, y: Any = None, *, by: Any = None, weights: Any = None, **options: Unpack[SourceOptions]
    ) -> Fits:
        """New fits, equal to a refit on the old rows and these, new groups and levels included.

        >>> import lineal
        >>> fits = lineal.fit_many("y ~ 1", {"g": ["a", "a"], "y": [1, 2]}, by="g")
        >>> fits.update({"g": ["b", "a"], "y": [7, 6]}).coef["Intercept"].to_list()
        [3.0, 7.0]
        """
        check_updatable(self._design, self._fits.sandwich.name if self._fits.sandwich else None)
        roles = roles_like(self._fits.weights, _by_name(y, self.responses), weights)
        rows, grouping = self._reopen(data, roles, by, ReadOptions.of(options, self.update))
        variables = grouping.variables
        return Fits(fit_groups(rows, grouping, None, self._fits, partial(in_order, variables)), variables)

    def plot(
        self,
        term: str | Sequence[str] | None = None,
        *,
        response: str | None = None,
        level: float = 0.95,
        ax: Any = None,
    ) -> Any:
        """Draw how coefficients spread over the fits, and return the matplotlib axes (an array, for several).

        Up to 30 fits are each named, with an interval of this `level`. More make a histogram. By default there is a
        panel for each of the first six coefficients after the intercept. With groups and several responses, name one.

        >>> import lineal
        >>> data = {"g": list("aaabbb"), "x": [0, 1, 2] * 2, "y": [1, 3, 6, 0, 1, 3]}
        >>> lineal.fit_many("y ~ x", data, by="g").plot("x").get_title("left")
        'x in 2 fits'
        """
        from lineal.output.plots.marks import panels
        from lineal.output.plots.spread import draw_spread
        from lineal.results.many_tables import coefficient_columns

        design, columns = self._design, coefficient_columns(self._fits, level)
        places = list(range(design.intercept, len(design.coef_names)))[:6] or [0]
        if term is not None:
            places = [k + design.intercept for one in design.find_terms("term", term) for k in one.columns]
        if response is None and self._by and len(self.responses) > 1:
            raise LinealError(f"Set `response` to the one to plot: {listing(self.responses)}.")
        if response is not None:
            check_choice("response", response, self.responses)
        chosen = slice(None) if response is None else [self.responses.index(response)]
        axes, columns["coef"] = (
            panels(ax, len(places)),
            np.where(columns.get("unidentified", False), np.nan, columns["coef"]),
        )

        def name(k: int) -> str:
            return ", ".join(map(str, self._keys.row(k))) if self._by else response or self.responses[k]

        for one, k in zip(axes, places, strict=True):
            coef, lower, upper = (columns[column][:, chosen, k].ravel() for column in ("coef", "lower", "upper"))
            draw_spread(one, design.coef_names[k], coef, lower, upper, name)
        return axes if len(axes) > 1 else axes[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all the fits as one model file, which `lineal.load` reads."""
        from lineal.storage.file import save
        from lineal.storage.many import write_many

        fits = self._fits
        save(
            self.kind,
            write_many(fits.design, fits.statistics, fits.batches, fits.weights, self._by, fits.sandwich, fits.meats),
            path,
        )

    @classmethod
    def _read(cls, entry: Any) -> Self:
        from lineal.storage import many

        design, statistics, weights, by = many.read_many(entry)
        fits = GroupedFits(design, statistics, weights, *many.read_sandwich(entry, design, len(statistics.groups)))
        for stored, batch in zip(entry.batches, fits.batches.values(), strict=True):
            many.read_estimates(stored, batch)
        return cls(fits, by)


def _is_vector(variable: Variable) -> bool:
    return variable.name.startswith("(by")


def _by_name(given: Any, names: list[str]) -> Any:
    """A frame with the fit's own columns, or a list of their names, in the fit's order. Others match by position."""
    if isinstance(given, list | tuple) and all(isinstance(one, str) for one in given):
        return names if sorted(given) == sorted(names) else given
    columns = {str(name): name for name in getattr(given, "columns", ())}
    if len(names) < 2 or list(columns) == names or columns.keys().isdisjoint(names):
        return given
    if lacking := [name for name in names if name not in columns]:
        raise DataError(f"The frame has some of the fit's columns, but lacks {listing(lacking)}. Give all of them.")
    return given[[columns[name] for name in names]]


def _as_id(value: Any, variable: Variable) -> Labels:
    """Any but the plainest key is read as a column of one row would be."""
    if type(value) not in (int, float, str) or variable.kind in ("date", "duration"):
        from lineal.sources.frames import FrameTable
        from lineal.sources.ids import to_ids
        from lineal.sources.variables import infer

        value = value.start_time if is_instance(value, "pandas", "Period") else value
        with suppress(DataError):
            table = FrameTable({variable.name: np.array([value]) if isinstance(value, np.generic) else [value]})
            found = infer(table, variable.name, DEFAULTS, "labels", variable)
            return to_ids(table.column(variable.name), found, DEFAULTS)
    level = as_level(value, variable.kind)
    if type(level) is int and abs(level) < 2**63:
        return Labels(np.array([level]), np.zeros(1, np.int64))
    return Labels(
        to_frame({"": [str(level and identity(level, False))]})[""], np.array([0 if level is not None else -1])
    )


def _shown(by: Sequence[Variable], groups: Levels) -> pl.DataFrame:
    """The groups' labels in their own types, in columns that are named by number."""
    import polars as pl

    from lineal.sources.ids import shown

    pairs = enumerate(zip(by, groups.compact().columns, strict=False))
    return pl.DataFrame({str(k): shown(labels, one).gather(codes) for k, (one, (labels, codes)) in pairs})


def in_order(by: Sequence[Variable], groups: Levels) -> Ints:
    """The places of the groups when they are sorted."""
    if not by or (len(by) == 1 and isinstance(groups.columns[0].labels, np.ndarray) and not by[0].categories):
        return np.argsort(groups.columns[0].values(), kind="stable")
    from lineal.sources.ids import sorting

    return sorting(_shown(by, groups), list(by)).to_numpy().astype(np.int64)
