"""The tables of many fits, with no Python object for each, and their summary."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lineal.data.groups import DROPPED, USABLE
from lineal.data.rows import WEIGHTLESS
from lineal.errors import count, listing, quote
from lineal.inference.many import ManyInference
from lineal.inference.tests import t_critical, t_two_sided_by_row
from lineal.kernels import Floats, Ints, Mask
from lineal.moments.labels import distinct_integers
from lineal.output.document import Document, Grid, number
from lineal.output.tables import to_frame
from lineal.results.base import data_notes, rows_fact
from lineal.results.describe import UNIDENTIFIED
from lineal.results.grouped import GroupedFits

_LISTED, _TERMS, _NOTES = 20, 6, 8


def gathered(fits: GroupedFits, value: Callable[[ManyInference], NDArray[Any]], shared: bool = False) -> NDArray[Any]:
    """An array by group and response, from that of each batch. If `shared`, a batch's has no axis for responses."""
    parts = [value(one)[:, None].repeat(len(which), 1) if shared else value(one) for which, one in fits.batches.items()]
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts, axis=1).take(np.argsort(np.concatenate(list(fits.batches))), axis=1)


def labelled(
    keys: pl.DataFrame, size: int, responses: Sequence[str], terms: Sequence[str] | None, columns: Mapping[str, Any]
) -> pl.DataFrame:
    """A row for each group, each response and any terms, with null for NaN. A key whose name is in use gets a `_`."""
    shape, names = (size, len(responses), 1 if terms is None else len(terms)), {"response": responses, "term": terms}

    def places(axis: int) -> NDArray[np.uint32]:
        return np.broadcast_to(np.indices(shape, np.uint32, sparse=True)[axis], shape).ravel()

    found = {
        name: pl.Series(one, dtype=pl.String).gather(places(k))
        for k, (name, one) in enumerate(names.items(), 1)
        if one is not None
    }
    for name, values in columns.items():
        while name in found:
            name += "_"
        found[name] = values if isinstance(values, pl.Series) else pl.Series(values.ravel(), nan_to_null=True)
    own: dict[str, pl.Series] = {}
    for key in keys:
        name = key.name
        while name in found or name in own:
            name += "_"
        own[name] = key.gather(places(0))
    texts = [pl.Series([*responses, *(terms or ()), *own, *found]), *keys.select(pl.col(pl.String))]
    odd = to_frame({"": pl.concat([one.filter(one.str.contains(r"[^ -~]|[$\\]")).alias("") for one in texts])})
    return type(odd)(own | found)


def coefficient_columns(fits: GroupedFits, level: float) -> dict[str, NDArray[Any]]:
    """Those of `Model.table`, by group, response and term."""
    first = 1 - fits.design.intercept
    coef, errors = gathered(fits, lambda one: one.estimates.coef)[:, :, first:], fits.std_err[:, :, first:]
    df = np.column_stack([fits.df(k) for k in range(coef.shape[1])])
    distinct, codes = distinct_integers(df.ravel())
    critical = np.array([t_critical(level, one) for one in distinct.tolist()])[codes].reshape(*df.shape, 1)
    t_value, half = coef / np.where(errors > 0, errors, np.nan), critical * errors
    p_value = t_two_sided_by_row(t_value.reshape(df.size, coef.shape[2]), df.ravel()).reshape(coef.shape)
    columns = {"coef": coef, "std_err": errors, "t_value": t_value, "p_value": p_value}
    columns |= {"lower": coef - half, "upper": coef + half}
    return columns | ({"unidentified": marked} if (marked := _unidentified(fits)).any() else {})


def _unidentified(fits: GroupedFits) -> Mask:
    return gathered(fits, lambda one: one.unidentified, shared=True)[:, :, 1 - fits.design.intercept :]


def fit_columns(fits: GroupedFits) -> dict[str, Any]:
    """`n_obs`, `r_squared`, `sigma` and `note`, by group and response."""
    texts: list[str | None] = [None]
    notes = np.column_stack([_notes(fits, k, texts) for k in range(len(fits.design.responses))])
    return {
        "n_obs": gathered(fits, lambda one: one.moments.n_obs, shared=True),
        "r_squared": gathered(fits, lambda one: one.estimates.r_squared),
        "sigma": gathered(fits, lambda one: one.sigma),
        "note": pl.Series(texts, dtype=pl.String).gather(notes.ravel()),
    }


def _notes(fits: GroupedFits, response: int, texts: list[str | None]) -> Ints:
    """The place of each group's note among `texts`, which gains them. Groups that are alike share a text."""
    (batch, place), design = fits.fits_of(response), fits.design
    empty, no_df = batch.moments.n_obs == 0, batch.df_resid == 0
    reasons = {"No residual degrees of freedom are left, so errors are undefined.": no_df}
    reasons["The response is constant."] = np.isnan(batch.estimates.r_squared[:, place]) & ~no_df
    if fits.sandwich:
        undefined = (np.isnan(fits.std_err[:, response]) & batch.kept).any(axis=1) & ~no_df
        whole = np.isnan(fits.meats[response].scales(fits.sandwich, batch, place))
        why = "one cluster" if fits.sandwich.clusters else "no more rows than lags"
        reasons[f"It has {why}, so errors are undefined."] = undefined & whole
        why = "two-way clustering gives a negative variance" if fits.sandwich.clusters else "a row has a leverage of 1"
        reasons[f"An error is undefined, as {why}."] = undefined & ~whole
    codes, marks = np.zeros(len(empty), np.int64), np.column_stack([*reasons.values(), ~batch.kept[:, 1:]])
    if len(at := np.flatnonzero(marks.any(axis=1) & ~empty)):
        packed = np.ascontiguousarray(np.packbits(marks[at], axis=1))
        _, examples, kinds = np.unique(
            packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        codes[at] = len(texts) + kinds
        for row in marks[at[examples]]:
            aliased = [design.name(k) for k in np.flatnonzero(row[len(reasons) :]).tolist()]
            said = [text for text, marked in zip(reasons, row, strict=False) if marked]
            texts.append(" ".join([f"Aliased: {listing(aliased)}."] * bool(aliased) + said))
    if len(at := np.flatnonzero(empty)):
        causes = _causes(fits, response)
        codes[at] = len(texts) + np.argmax([rows[at] for rows in causes.values()], axis=0)
        texts += [f"No usable row: {cause}." for cause in causes]
    for group in fits.faulty.get(response, ()):
        codes[group] = len(texts)
        texts.append(fits.statistics.faults[group, response])
    return codes


def _causes(fits: GroupedFits, response: int) -> dict[str, Ints]:
    """For each reason that bears on a response, the rows that it dropped from each group."""
    spec, tallies = fits.design.by_name, fits.statistics.tallies
    others = set(spec.response.variables) - {*spec.response.nodes[response].variables(), *spec.predictors}
    found = {"a value is missing": np.zeros(len(fits.statistics.groups), np.int64)}
    for name in tallies.keys() - {USABLE, DROPPED, *others}:
        found["the weights are zero" if name == WEIGHTLESS else f"{quote(name)} is missing"] = tallies[name]
    return dict(sorted(found.items(), key=lambda item: (item[0][0] != "a", item[0])))


def set_notes(fits: GroupedFits, notes: pl.Series, full: bool) -> list[str]:
    """What happened to the data, and how many fits have each note."""
    counts, names = fits.statistics.header.counts, fits.design.by_name.response.variables
    found = data_notes(fits.design, counts, True)
    if len(fits.batches) > 1 or (len(names) > 1 and counts.missing.keys() & set(names)):
        found.append("A row that lacks only some responses is used for the others.")
    tally = notes.drop_nulls().alias("note").value_counts().sort("count", "note", descending=[True, False])
    shown = tally if full else tally.head(_NOTES)
    found += [f"{count(size, 'fit')}: {text}" for text, size in shown.iter_rows()]
    found += ["`stats` has the notes of the other fits."] * (len(shown) < len(tally))
    return found + [UNIDENTIFIED] * bool(_unidentified(fits).any())


def summary(fits: GroupedFits, keys: pl.DataFrame, full: bool) -> Document:
    """The coefficients of each fit, or if the fits are many, their spread."""
    design, columns, size = fits.design, fit_columns(fits), len(fits.statistics.groups)
    coef = gathered(fits, lambda one: one.estimates.coef)[:, :, 1 - design.intercept :]
    listed = full or (size * len(design.responses) <= _LISTED and coef.shape[2] <= _TERMS)
    identified = np.where(_unidentified(fits), np.nan, coef)
    grid = _each_fit(fits, keys, coef, columns) if listed else _spread(design.coef_names, identified)
    parts = [f"{count(size, 'group')} by {' and '.join(keys.columns)}"] * bool(keys.width)
    parts += [count(len(design.responses), "response")] * (len(design.responses) > 1 or not parts)
    facts = [
        rows_fact(fits.statistics.header.counts, fits.weights),
        ("Fits", f"{size * len(design.responses):,}: {', '.join(parts)}"),
        ("Std errors", fits.sandwich.describe() if fits.sandwich else "classical"),
    ]
    advice = ["For every coefficient with its error, use `table()` or `--format csv`."]
    notes = set_notes(fits, columns["note"], full)
    return Document(f"Least squares: {design.formula}", [grid], facts, notes, advice)


def _each_fit(fits: GroupedFits, keys: pl.DataFrame, coef: Floats, columns: Mapping[str, Any]) -> Grid:
    responses, n_obs, shares, sigma = fits.design.responses, columns["n_obs"], columns["r_squared"], columns["sigma"]
    named, marked = len(responses) > 1 or not keys.width, _unidentified(fits)
    rows = [
        [
            *map(str, key),
            *[name] * named,
            *(number(value) + " (!)" * bool(mark) for value, mark in zip(coef[g, k], marked[g, k], strict=True)),
            f"{n_obs[g, k]:,}",
            number(shares[g, k], 4),
            number(sigma[g, k]),
        ]
        for g, key in enumerate(keys.rows() if keys.width else [()])
        for k, name in enumerate(responses)
    ]
    return Grid([*keys.columns, *["response"] * named, *fits.design.coef_names, "rows", "R-squared", "sigma"], rows)


def _spread(terms: Sequence[str], coef: Floats) -> Grid:
    rows = []
    for k, term in enumerate(terms):
        values = coef[:, :, k][~np.isnan(coef[:, :, k])]
        quartiles = np.quantile(values, [0, 0.25, 0.5, 0.75, 1]).tolist() if len(values) else []
        rows.append([term, f"{len(values):,}", *map(number, quartiles)])
    return Grid(["term", "fits", "min", "25%", "median", "75%", "max"], rows)
