"""One table, written to every source, means one thing. Only a type that the source declares may make a difference."""

from collections.abc import Callable
from dataclasses import dataclass

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import lineal
from lineal.data import passes
from lineal.sources import cluster, frames
from lineal.sources.files import base, blocks

# Each column's values in their declared order. The last is held back until the rows of the update.
VALUES = {
    "count": [10, 2, -3, 40],
    "flag": [True, False],
    "town": ["Łódź", "a b", "é", "Aa"],
    "code": ["007", "7", "12", "07"],
    "version": ["3.10", "3.1", "12.5", "3.9"],
    "size": ["small", "medium", "large", "huge"],
    "grade": [30, 4, 100, 1],
    "day": pd.to_datetime(["2024-02-29", "1969-12-31", "2024-03-01", "2001-01-01"]),
    "clock": pd.to_datetime(["2024-03-01 08:30", "2024-03-01 00:00", "2024-03-09 23:59", "2023-12-01 12:00"]),
    "moment": pd.to_datetime(["2024-03-10 06:30Z", "2024-03-10 07:30Z", "2024-11-03 00:00Z", "2024-01-05 05:00Z"]),
}
CATEGORIES = ("size", "grade")
ZONES = ["UTC", "America/New_York", "+05:30"]


def generate(seed, height, zone, gaps):
    """Rows to fit, then as many to add. Sorted by `town`, so that levels turn up late."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=2 * height).round(6), "w": rng.integers(1, 9, 2 * height) / 4})
    for name, values in VALUES.items():
        picks = [rng.permutation(height) % min(most, len(values)) for most in (3, 4)]
        picks = [np.sort(one) for one in picks] if name == "town" else picks
        data[name] = pd.Series(values).take(np.concatenate(picks)).array
    data["y"] = (2 * data.x + data.flag + rng.normal(size=2 * height)).round(6)
    data = data.astype({"count": "Int64", "flag": "boolean"}).assign(moment=data.moment.dt.tz_convert(zone))
    data = data.assign(**{name: pd.Categorical(data[name], VALUES[name]) for name in CATEGORIES})
    for name in gaps:
        data[name] = data[name].mask(data.index.isin([0, rng.integers(height), height + rng.integers(height)]))
    return data[:height], data[height:]


def as_polars(data):
    enums = {name: pl.col(name).cast(pl.String).cast(pl.Enum(map(str, VALUES[name]))) for name in CATEGORIES}
    plain = data.astype({"grade": "Int64"}).assign(moment=data.moment.dt.tz_convert("Asia/Tokyo"))
    return pl.from_pandas(plain).with_columns(pl.col("day").dt.date(), **enums)


def as_dict(data):
    return {name: [None if pd.isna(cell) else cell for cell in data[name].tolist()] for name in data}


def to_csv(data, path):
    data.to_csv(path := path.with_suffix(".csv"))
    return path


def to_csv_parts(data, path):
    path.mkdir()
    for k, rows in enumerate(np.split(np.arange(len(data)), [1, 1, len(data) // 2])):
        as_polars(data.iloc[rows]).write_csv(path / f"{k}.csv", null_value="NULL")
    return path


def to_excel(data, path):
    sheet = as_polars(data).with_columns(pl.col("moment").dt.to_string("%Y-%m-%d %H:%M%:z"))
    sheet.write_excel(path := path.with_suffix(".xlsx"))
    return path


def to_parquet(data, path):
    data.to_parquet(path := path.with_suffix(".parquet"), row_group_size=len(data) // 3)
    return path


def to_polars_parquet(data, path):
    as_polars(data).write_parquet(path := path.with_suffix(".parquet"))
    return path


def to_partitions(data, path):
    pq.write_to_dataset(pa.table(data), path, ["code", "flag"])
    return path


@dataclass(frozen=True)
class Source:
    write: Callable
    declares: tuple = ("text", "category", "order of integers")
    as_x: bool = False
    """Whether it can be the `X` of `(X, y)`."""


SOURCES = {
    "csv": Source(to_csv, ()),
    "csv parts": Source(to_csv_parts, ()),
    "excel": Source(to_excel, ()),
    "parquet": Source(to_parquet, ("text", "category")),
    "polars parquet": Source(to_polars_parquet),
    "partitions": Source(to_partitions, ("text", "category")),
    "lazy": Source(lambda data, _: as_polars(data).lazy()),
    "dict": Source(lambda data, _: as_dict(data), ("text",), as_x=True),
    "pandas": Source(lambda data, _: data, as_x=True),
    "polars": Source(lambda data, _: as_polars(data), as_x=True),
    "arrow": Source(lambda data, _: pa.Table.from_pandas(data, preserve_index=False), as_x=True),
    "dask": Source(lambda data, _: dd.from_pandas(data, npartitions=3), as_x=True),
}


def x_and_y(table, names):
    if isinstance(table, dict):
        return {name: table[name] for name in names}, table["y"]
    return table.select(names) if isinstance(table, pa.Table) else table[names], table["y"]


def levels_of(name, wrapped, declares, rows):
    """The rules for one column: its levels in order, or None if it is a number."""
    declared, text = name in CATEGORIES and "category" in declares, name == "code" and "text" in declares
    if not (wrapped or declared or text or name in ("town", "size")):
        return None
    found = [value for value in VALUES[name] if (rows[name] == value).any()]
    by_value = name in ("code", "version") and not text
    ordered = declared and (name != "grade" or "order of integers" in declares)
    return found if ordered else sorted(found, key=lambda value: (float(value), value) if by_value else value)


def design_matrix(data, levels):
    columns = [np.ones(len(data)), data.x]
    for name, found in levels.items():
        column = data[name]
        if found is not None:
            columns += [np.where(column.isna(), np.nan, column.isin([level])) for level in found[1:]]
        elif column.dtype.kind == "M":
            columns.append((column - pd.Timestamp(0, tz=column.dt.tz)) / pd.Timedelta("1D"))
        else:
            columns.append(column.astype(object).map(float, na_action="ignore"))
    return np.column_stack([pd.Series(column).astype("Float64").to_numpy(float, na_value=np.nan) for column in columns])


class Truth:
    """Weighted least squares on a design matrix that is built here."""

    def __init__(self, data, terms, declares):
        rows = data.dropna(subset=["y", "x", "w", *terms])
        self.levels = {name: levels_of(name, wrapped, declares, rows) for name, wrapped in terms.items()}
        root = np.sqrt(rows.w.to_numpy())
        x, y = design_matrix(rows, self.levels) * root[:, None], rows.y.to_numpy() * root
        inverse = np.linalg.pinv(x / (scale := np.linalg.norm(x, axis=0))) / scale[:, None]
        self.coef, self.n_obs = inverse @ y, len(rows)
        self.sigma = np.linalg.norm(y - x @ self.coef) / np.sqrt(len(y) - len(self.coef))
        self.std_err = self.sigma * np.linalg.norm(inverse, axis=1)

    def predict(self, data):
        return design_matrix(data, self.levels) @ self.coef

    def check(self, model, label):
        assert model.n_obs == self.n_obs, label
        np.testing.assert_allclose(model.coef, self.coef, rtol=1e-7, atol=1e-10, err_msg=label)
        np.testing.assert_allclose(model.std_err, self.std_err, rtol=1e-7, err_msg=label)


def check_every_source(folder, old, new, terms, shift, sources=SOURCES):
    """Fit on each source; save and load; then predict and update from the source `shift` places on."""
    formula = "y ~ x + " + " + ".join(f"C({name})" if wrapped else name for name, wrapped in terms.items())
    olds = {name: source.write(old, folder / f"old {name}") for name, source in sources.items()}
    news = {name: source.write(new, folder / f"new {name}") for name, source in sources.items()}
    both, bare = pd.concat([old, new]), dict.fromkeys(terms, False)
    for name, other in zip(sources, np.roll(list(sources), shift), strict=True):
        fits = [(terms, lineal.fit(formula, olds[name], weights="w"))]
        if sources[name].as_x:
            fits.append((bare, lineal.fit(*x_and_y(olds[name], ["x", *terms]), weights=olds[name]["w"])))
        for used, model in fits:
            label = f"{model.formula} on {name}, then {other}"
            (truth := Truth(old, used, sources[name].declares)).check(model, label)
            model.save(folder / "model.json")
            model = lineal.load(folder / "model.json")
            order = np.sort if other == "partitions" else np.asarray
            found = order(model.predict(olds[other]))
            np.testing.assert_allclose(found, order(truth.predict(old)), atol=1e-8, err_msg=label)
            Truth(both, used, sources[name].declares).check(model.update(news[other], weights="w"), label)


def shrink_sizes(patch):
    """Put eighty rows past every size at which reading or summing takes another way."""
    patch.setattr(blocks, "HEAD_BYTES", 64)
    patch.setattr(blocks, "HEAD_LINES", 8)
    patch.setattr(blocks, "BLOCK_BYTES", 4000)
    patch.setattr(base, "_MOST_ROWS", 25)
    patch.setattr(frames, "_SAMPLE", 1)
    patch.setattr(frames, "_BATCH_ROWS", 30)
    patch.setattr(frames, "rows_per_chunk", lambda *_: 30)
    patch.setattr(cluster, "_SAMPLE_ROWS", 1)
    patch.setattr(passes, "_EXTENDED_WORK", 0)


@settings(max_examples=4, phases=[Phase.explicit, Phase.generate])
@given(
    seed=st.integers(0, 1000),
    terms=st.dictionaries(st.sampled_from(list(VALUES)), st.booleans(), min_size=3, max_size=5),
    zone=st.sampled_from(ZONES),
    gaps=st.lists(st.sampled_from(["y", "x", "w", *VALUES]), unique=True, max_size=6),
    shift=st.integers(0, len(SOURCES) - 1),
    large=st.booleans(),
)
@example(seed=0, terms=dict.fromkeys(VALUES, False), zone="+05:30", gaps=list(VALUES), shift=7, large=False)
@example(seed=1, terms=dict.fromkeys(VALUES, True), zone="America/New_York", gaps=list(VALUES), shift=5, large=True)
def test_every_source_gives_one_fit_prediction_and_update(tmp_path_factory, seed, terms, zone, gaps, shift, large):
    with pytest.MonkeyPatch.context() as patch:
        if large:
            shrink_sizes(patch)
        check_every_source(tmp_path_factory.mktemp("sources"), *generate(seed, 80, zone, gaps), terms, shift)


def test_files_past_a_hundred_thousand_rows_give_the_same(tmp_path):
    terms = {"town": False, "code": True, "version": True, "grade": False, "flag": False, "moment": False}
    files = {name: SOURCES[name] for name in ("csv parts", "parquet", "lazy")}
    check_every_source(tmp_path, *generate(2, 100_001, "+05:30", list(terms)), terms, 1, files)
