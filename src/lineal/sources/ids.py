"""Columns of ids, which may have millions of labels. Those that need no rule are never Python objects."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from lineal.formula import Level, Variable
from lineal.moments import Labels
from lineal.moments.labels import Ids, as_text, recoded
from lineal.sources.labels import as_level, missing_codes
from lineal.sources.options import ReadOptions
from lineal.sources.table import nameless
from lineal.sources.values import distinct_values, to_labels


def to_ids(series: pl.Series, variable: Variable, options: ReadOptions) -> Labels:
    """The labels of `to_labels` as `Ids`. Letter case always counts."""
    series = nameless(series).fill_nan(None) if series.dtype.is_float() else nameless(series)
    if series.has_nulls():
        labels, found = to_ids(series.drop_nulls(), variable, options)
        codes = np.full(len(series), -1)
        codes[series.is_not_null().to_numpy()] = found
        return Labels(labels, codes)
    if not len(series):
        return Labels(np.empty(0, np.int64), np.empty(0, np.int64))
    if series.dtype in (pl.Float64, pl.UInt64) or series.dtype.is_decimal():
        whole = series.cast(pl.Int64, strict=False)
        series = whole if whole.cast(series.dtype).eq_missing(series).all() else series
    stored, codes = Labels.of(series) if series.dtype == pl.String else distinct_values(series)
    plain = _without_rules(stored, variable, options)
    if not plain.has_nulls():
        return Labels(_narrowed(plain, variable), codes)
    odd = plain.is_null().arg_true()
    ruled = to_labels(stored.gather(odd), variable, replace(options, letter_case="keep"))[0]
    texts = [*map(str, ruled.labels), None]
    plain = plain.cast(pl.String).scatter(odd, pl.Series([texts[k] for k in ruled.codes.tolist()], dtype=pl.String))
    places = np.full(len(plain), -1)
    labels, places[plain.is_not_null().to_numpy()] = Labels.of(_narrowed(plain.drop_nulls(), variable))
    return Labels(labels, recoded(codes, places))


def _without_rules(stored: pl.Series, variable: Variable, options: ReadOptions) -> pl.Series:
    """The distinct values that are their own label, with null for the others."""
    value = pl.first()
    if stored.dtype.is_integer() and not variable.value_labels:
        value, is_plain = value.cast(pl.Int64, strict=False), pl.lit(True)
        if not options.na:
            return stored.cast(pl.Int64, strict=False)
    elif stored.dtype != pl.String or variable.kind not in ("number", "text") or variable.value_labels:
        return pl.Series([None], dtype=pl.String).new_from_index(0, len(stored))
    elif variable.kind == "number":
        is_plain = ~value.str.contains("[^0-9]") & ~value.is_in(options.missing)
    else:
        is_plain = ~value.str.contains(r"^\s|\s$|\.0+$") & ~value.is_in(options.missing)
        if stored.str.len_bytes().sum() > stored.str.len_chars().sum():
            is_plain &= value == value.str.normalize("NFC")
    if codes := missing_codes(options):
        is_plain &= ~value.cast(pl.Float64, strict=False).is_in(list(map(float, codes))).fill_null(False)
    return stored.to_frame().select(pl.when(is_plain).then(value)).to_series()


def _narrowed(labels: pl.Series, variable: Variable) -> Ids:
    """As integers, if that loses nothing."""
    if labels.dtype == pl.String and variable.kind == "number":
        whole = labels.cast(pl.Int64, strict=False)
        labels = whole if whole.cast(pl.String).eq_missing(labels).all() else labels
    return labels if labels.dtype == pl.String else labels.to_numpy()


def as_levels(ids: Ids, kind: str) -> list[Level | None]:
    """Ids as the Python values that `to_labels` gives."""
    return [as_level(one, kind) for one in (ids.tolist() if isinstance(ids, np.ndarray) else ids.to_list())]


def shown(ids: Ids, variable: Variable) -> pl.Series:
    """Ids as a column of a result: numbers, Booleans or dates where all of them are, and otherwise text."""
    return _typed(ids, variable).alias(variable.name)


def _typed(ids: Ids, variable: Variable) -> pl.Series:
    if isinstance(ids, np.ndarray) and variable.kind == "number":
        return pl.Series(ids)
    texts: pl.Series = as_text(ids)
    if variable.kind == "date":
        is_day = (texts.str.len_bytes() == 10).all()
        whole = texts.str.replace(r"^(.{10})$", "$1 00:00:00")
        form = "%F %T%.f%:z" if variable.zoned else "%F %T%.f"
        typed = texts.str.to_date("%F", strict=False) if is_day else whole.str.to_datetime(form, strict=False)
    elif variable.kind != "number":
        return texts
    elif texts.is_in(["True", "False"]).all():
        return texts == "True"
    elif not isinstance(_narrowed(texts, variable), pl.Series):
        return texts.cast(pl.Int64)
    else:
        typed = texts.cast(pl.Float64, strict=False)
        written = typed.cast(pl.String).str.strip_suffix(".0")
        return typed if written.eq_missing(texts).all() else texts
    return texts if typed.has_nulls() else typed


def sorting(table: pl.DataFrame, variables: list[Variable]) -> pl.Series:
    """The rows of a table of `shown` ids when sorted: declared levels as declared, and text by code point."""
    keys = []
    for ids, variable in zip(map(nameless, table), variables, strict=True):
        if variable.categories:
            places = {str(level): place for place, level in enumerate(variable.categories)}
            keys.append(ids.cast(pl.String).replace_strict(places, default=len(places)))
        if variable.kind == "number" and ids.dtype == pl.String:
            keys.append(ids.cast(pl.Float64, strict=False))
        keys.append(ids)
    if len(keys) == 1:
        return keys[0].arg_sort(nulls_last=True)
    named = pl.DataFrame({str(k): key for k, key in enumerate(keys)})
    return named.select(pl.arg_sort_by(named.columns, nulls_last=True)).to_series()
