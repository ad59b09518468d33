import itertools
import math

import dask.dataframe as dd
import polars as pl
import pytest

import lineal
from lineal.sources import ReadOptions
from lineal.sources.opening import open_files
from lineal.sources.values import to_labels, to_numbers
from lineal.sources.variables import infer


@pytest.fixture
def read():
    """The rows of the named columns as a fit reads them: text as labels, and the rest as numbers."""

    def read(source, names, *, labels=(), rows=None, **given):
        options, found = ReadOptions(**given), []
        table = open_files(source, options, list(names))
        variables = [infer(table, name, options, "labels" if name in labels else "either") for name in names]
        numeric = {one.name: one.kind != "text" and one.name not in labels for one in variables}
        plain = {one.name: numeric[one.name] and one.is_plain(table.notation.decimal) for one in variables}

        def cells(chunk, variable):
            if numeric[variable.name]:
                return [None if math.isnan(value) else value for value in to_numbers(chunk, variable, options).tolist()]
            levels, codes = to_labels(chunk.frame[variable.name], variable, options)[0]
            return [None if code < 0 else levels[code] for code in codes]

        for chunk in table.chunks(plain, rows):
            found += zip(*(cells(chunk, variable) for variable in variables), strict=True)
        return found

    return read


@pytest.fixture(params=["csv", "large csv", "parquet", "pandas", "lazy", "dask"])
def source(request, tmp_path):
    """Gives a pandas frame as each kind of source in turn."""
    kind, numbers = request.param, itertools.count()
    if kind == "large csv":
        request.getfixturevalue("tiny_blocks")

    def source(data):
        data, path = data.reset_index(drop=True), tmp_path / f"{next(numbers)}.{kind.split()[-1]}"
        if kind == "dask":
            return dd.from_pandas(data, npartitions=2)
        if kind in ("pandas", "lazy"):
            return data if kind == "pandas" else pl.from_pandas(data).lazy()
        (data.to_parquet if kind == "parquet" else data.to_csv)(path, index=False)
        return path

    return source


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(model):
        model.save(tmp_path / "model.json")
        return lineal.load(tmp_path / "model.json")

    return reloaded
