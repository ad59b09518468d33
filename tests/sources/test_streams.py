"""Sources that can be read only once give the answers of a table in memory."""

import gc
import io
import os
import shutil
import sys
import tempfile
from collections import namedtuple
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from adbc_driver_postgresql import dbapi

import lineal
from databases import running
from lineal.errors import DataError
from lineal.sources import ReadOptions, spool, streams
from lineal.sources.opening import open_table
from support import assert_same_fit, table

pytestmark = pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")

FORMULA = "y ~ x + g"
DATA = pl.from_pandas(table(300)).sort("g", descending=True)


class Capsule:
    """Has nothing but Arrow's interface."""

    def __init__(self, reader):
        self._reader = reader

    def __arrow_c_stream__(self, requested_schema=None):
        return self._reader.__arrow_c_stream__(requested_schema)


def reader(frame=DATA):
    return frame.to_arrow().to_reader(100)


def frames(frame=DATA):
    yield from (frame[:0], *frame.iter_slices(100))


def in_duckdb(frame=DATA):
    (connection := duckdb.connect()).register("t", frame.to_arrow())
    return connection


def piped(frame=DATA):
    sys.stdin = io.TextIOWrapper(io.BytesIO(frame.write_csv().encode()))
    return "-"


SOURCES = {
    "reader": reader,
    "capsule": lambda frame=DATA: Capsule(reader(frame)),
    "polars": frames,
    "pandas": lambda frame=DATA: pd.read_csv(io.StringIO(frame.write_csv()), chunksize=70),
    "list": lambda frame=DATA: list(frames(frame)),
    "relation": lambda frame=DATA: in_duckdb(frame).sql("FROM t"),
    "result": lambda frame=DATA: in_duckdb(frame).execute("FROM t"),
    "pipe": piped,
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Make a few hundred rows spill to disk, and come in several chunks."""
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(streams, "_LEAST_ROWS", 100)
    monkeypatch.setattr(streams, "_GLIMPSED_ROWS", 100)
    monkeypatch.setattr("lineal.sources.files.origin.PIECE_BYTES", 5000)
    monkeypatch.setattr(sys, "stdin", sys.stdin)


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_fits_of_several_passes_are_those_of_a_frame(source):
    jobs = [(FORMULA, {"cov": "HC3"}), ("y ~ bs(x, df=5) + g", {"cluster": "firm", "weights": "w", "where": "z > 2"})]
    for formula, options in [*jobs, ("y ~ . - w", {"cov": "HAC", "lags": 2, "chunk_rows": 64})]:
        assert_same_fit(lineal.fit(formula, source(), **options), lineal.fit(formula, DATA, **options), 1e-9)


@pytest.mark.parametrize("source", [reader, piped])
def test_every_job_takes_a_stream(source):
    model, other = lineal.fit(FORMULA, DATA), lineal.fit("y ~ z + h", DATA)
    jobs = [
        lambda data: model.predict(data),
        lambda data: model.residuals(data),
        lambda data: model.update(data).std_err,
        lambda data: model.diagnose(data).rows["leverage"],
        lambda data: model.means("g", data, by="h")["estimate"],
        lambda data: lineal.cross_validate(FORMULA, data, groups="firm", folds=3).rmse,
        lambda data: lineal.ridge(FORMULA, data, folds="loo").coef,
        lambda data: lineal.descend(FORMULA, data, validation=0.2).coef,
    ]
    for job in jobs:
        np.testing.assert_allclose(job(source()), job(DATA), rtol=1e-8, atol=1e-12)
    assert str(lineal.compare([model, other], data=source())) == str(lineal.compare([model, other], data=DATA))


def test_nearly_collinear_columns_keep_their_last_digits():
    x = np.linspace(3, 9, 300)
    frame, formula = pl.DataFrame({"x": x, "y": np.sin(x)}), "y ~ " + " + ".join(f"I(x^{k})" for k in range(1, 11))
    for source in frames, piped:
        np.testing.assert_allclose(lineal.fit(formula, source(frame)).coef, lineal.fit(formula, frame).coef, rtol=1e-12)


def test_a_row_of_totals_is_left_out_as_in_a_frame(monkeypatch):
    monkeypatch.undo()
    rows = DATA.select("g", "y", "x")
    model = lineal.fit("y ~ x", iter([*frames(rows), rows.select(pl.lit("Total").alias("g"), pl.sum("y", "x"))]))
    assert_same_fit(model, lineal.fit("y ~ x", rows))


def test_vectors_are_paired_by_position():
    x, y, w = DATA.select("x", "g"), DATA["y"].to_numpy(), DATA["w"].to_numpy()
    assert_same_fit(lineal.fit(reader(x), y, weights=w, cov="HC1"), lineal.fit(x, y, weights=w, cov="HC1"))
    for wrong, rows in (w[1:], "more rows"), (np.r_[w, 1], "300 rows"):
        with pytest.raises(DataError, match=f"values, but the data has {rows}"):
            lineal.fit(FORMULA, reader(), weights=wrong)


def test_frames_may_differ_in_types_and_levels_and_share_memory():
    whole = DATA.to_pandas().assign(x=lambda d: d.x.round(), other=object())
    whole.loc[:99, "g"] = None
    parts = [whole[:100].assign(g=np.nan), whole[100:200].astype({"x": int}), whole[200:].iloc[:, ::-1]]
    assert_same_fit(lineal.fit(FORMULA, iter(parts)), lineal.fit(FORMULA, whole))
    parts = (part.to_pandas().astype({"g": "category"}) for part in frames())
    assert_same_fit(lineal.fit(FORMULA, parts), lineal.fit(FORMULA, DATA))

    def refilled(x=np.empty(10), y=np.empty(10)):  # noqa: B008
        for part in DATA.iter_slices(10):
            x[:], y[:] = part["x"], part["y"]
            yield {"x": x, "y": y}

    assert_same_fit(lineal.fit("y ~ x", refilled(), cov="HC1"), lineal.fit("y ~ x", DATA, cov="HC1"))


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (DATA.drop("x"), "From row 300 of the stream: There is no column `x`"),
        (DATA.with_columns(x=pl.lit("high")), r"`high` at row 300"),
        (DATA.with_columns(x=pl.date(2020, 1, 1)), "holds dates at row 300"),
        ("a,b", "must give data frames"),
    ],
)
def test_a_later_frame_that_does_not_fit_is_named(later, message):
    with pytest.raises(DataError, match=message):
        lineal.fit(FORMULA, iter([DATA, later]))


@pytest.mark.parametrize("name", ["reader", "capsule", "polars", "pandas", "result"])
def test_a_used_stream_is_refused(name):
    lineal.fit(FORMULA, used := SOURCES[name]())
    with pytest.raises(DataError, match="can be read only once: run the query"):
        lineal.fit(FORMULA, used)


@pytest.mark.parametrize(
    "source", [*map(SOURCES.get, ["reader", "capsule", "polars", "result"]), lambda: iter([*frames()])]
)
def test_a_retry_after_a_slip_never_fits_the_remaining_rows(source):
    with pytest.raises(DataError, match="Did you mean"):
        lineal.fit("y ~ yaer", stream := source())
    with pytest.raises(DataError, match="can be read only once"):
        lineal.fit("y ~ year", stream)


def test_a_relation_runs_again_for_each_call():
    with pytest.raises(DataError, match="Did you mean"):
        lineal.fit("y ~ yaer", relation := SOURCES["relation"]())
    assert [lineal.fit(FORMULA, relation).n_obs for _ in range(2)] == [300, 300]


def test_an_error_leaves_the_connection_free():
    connection, model = duckdb.connect(), lineal.fit("y ~ g", {"y": [1, 2, 4], "g": list("aab")})
    relation = connection.sql("SELECT i AS y, 'inf'::DOUBLE AS x, 'c' AS g FROM range(2000000) t(i)")
    for job in partial(lineal.fit, "y ~ q"), partial(lineal.fit, "y ~ x"), model.predict:
        with pytest.raises(DataError) as caught:
            job(relation)
        assert connection.sql("SELECT 1").fetchall() == [(1,)], caught


def test_a_stream_that_fails_midway_gives_no_fit():
    def failing():
        yield from reader()
        raise ConnectionError("server closed the connection")

    for stream in failing(), Capsule(pa.RecordBatchReader.from_batches(reader().schema, failing())):
        with pytest.raises(DataError, match=r"failed after 300 rows: .*server closed"):
            lineal.fit(FORMULA, stream)
    opened = open_table(failing(), ReadOptions(), [])
    for _ in range(2):
        with pytest.raises(DataError, match="failed after"):
            list(opened.chunks({"y": True}))
    query = "SELECT i AS x, CASE WHEN i < 900000 THEN i % 7 ELSE error('bad row') END AS y FROM range(1000000) t(i)"
    with pytest.raises(DataError, match="bad row"):
        lineal.fit("y ~ x", duckdb.connect().sql(query))


@pytest.mark.parametrize("source", [frames, piped])
def test_without_room_for_a_copy_one_pass_is_still_made(source, monkeypatch, tiny_blocks):
    monkeypatch.setattr("lineal.sources.files.blocks.BLOCK_BYTES", 10_000)
    monkeypatch.setattr("lineal.sources.files.origin.PIECE_BYTES", 10_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(0))
    tall = pl.concat([DATA] * 4)
    assert_same_fit(lineal.fit(FORMULA, source(tall)), lineal.fit(FORMULA, tall))
    with pytest.raises(DataError, match=r"no room for a copy\. Set TMPDIR"):
        lineal.fit(FORMULA, source(tall), cov="HC1")


def test_without_room_to_refine_the_last_digits_a_fit_says_so(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(0))
    monkeypatch.setattr("lineal.solvers.least_squares.Solution.needs_refining", True)
    with pytest.warns(Warning, match="last digits .* Set TMPDIR"):
        assert lineal.fit(FORMULA, frames(pl.concat([DATA] * 4))).n_obs == 1200


@pytest.mark.skipif(os.name != "posix", reason="an open file has a name elsewhere")
def test_the_copy_has_only_the_needed_columns_and_no_name_and_ends_with_the_call(tmp_path, monkeypatch):
    opened, sizes, make = [], [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **how: opened.append(make(dir=tmp_path, **how)) or opened[-1])

    def wide():
        yield from [pl.DataFrame(np.random.default_rng(0).normal(size=(1000, 50)))] * 20
        sizes.append(os.fstat(opened[0].fileno()).st_size)
        assert not list(tmp_path.iterdir())

    gc.disable()
    try:
        model = lineal.fit("column_0 ~ column_1", wide(), cov="HC1")
    finally:
        gc.enable()
    assert (model.n_obs, opened[0].closed) == (20_000, True)
    assert sizes[0] < 20_000 * 3 * 8


TYPED = """SELECT (i * 37 % 101 / 4.0)::{decimal}(10, 2) AS y, (i % 13 / 8.0)::{decimal}(30, 3) AS x,
    (ARRAY['lo', 'mid', 'hi'])[i % 3 + 1]::size AS e, ('00000000-0000-0000-0000-00000000000' || i % 7)::uuid AS u,
    (9007199254740992000 + i % 9)::{decimal}(20, 0) AS id, TIMESTAMP '2024-01-01' + i * INTERVAL '1 hour' AS t,
    TIMESTAMPTZ '2024-01-01 00:00:00+00' + i * i * INTERVAL '1 minute' AS z, i % 5 * INTERVAL '1 day 1 hour' AS span,
    i % 2 = 0 AS even, ARRAY[i] AS list, INTERVAL '1 month' AS months FROM generate_series(0, 199) AS s(i)"""


def check_types(query):
    i, start = np.arange(200), np.datetime64("2024-01-01", "us")
    plain = pl.DataFrame(
        {
            "y": i * 37 % 101 / 4,
            "x": i % 13 / 8,
            "e": np.array(["lo", "mid", "hi"])[i % 3],
            "u": [f"00000000-0000-0000-0000-00000000000{k}" for k in i % 7],
            "id": i % 9,
            "t": start + i * np.timedelta64(1, "h"),
            "z": pl.Series(start + i * i * np.timedelta64(1, "m")).dt.replace_time_zone("UTC"),
            "span": (i % 5 * np.timedelta64(25, "h")).astype("m8[us]"),
            "even": i % 2 == 0,
        }
    )
    formula = "y ~ x + e + u + t + z + span + even"
    assert_same_fit(lineal.fit(formula, query(), cluster="id"), lineal.fit(formula, plain, cluster="id"), 1e-8)
    for column, message in {"list": "holds List", "months": "intervals in months"}.items():
        with pytest.raises(DataError, match=message):
            lineal.fit(f"y ~ {column}", query())


@pytest.mark.parametrize("lossless", [False, True])
def test_the_types_of_duckdb(lossless):
    connection = duckdb.connect()
    connection.execute(f"SET arrow_lossless_conversion = {lossless}; CREATE TYPE size AS ENUM ('lo', 'mid', 'hi')")
    check_types(lambda: connection.sql(TYPED.format(decimal="DECIMAL")))


def test_the_types_and_failures_of_postgresql():
    with running("postgres") as client, dbapi.connect(client[-1], autocommit=True) as first, first.cursor() as cursor:
        cursor.execute("CREATE TYPE size AS ENUM ('lo', 'mid', 'hi')")

        def query(text=TYPED.format(decimal="numeric"), cursor=cursor):  # noqa: B008
            cursor.execute(text)
            return cursor

        check_types(query)
        with dbapi.connect(client[-1]) as second, second.cursor() as other:
            check_types(lambda: query(cursor=other))
        with pytest.raises(DataError, match="can be read only once"):
            lineal.fit("y ~ x", cursor)
        priced = "SELECT i AS x, (2 * i + i % 2)::money{} AS y FROM generate_series(0, 8) AS s(i)"
        with pytest.raises(DataError, match="Select it as `y::numeric`"):
            lineal.fit("y ~ x", query(priced.format("")))
        assert lineal.fit("y ~ x", query(priced.format("::numeric"))).coef["x"] == pytest.approx(2)
        with pytest.raises(DataError, match=r"The stream failed.*division by zero"):
            lineal.fit("y ~ x", query("SELECT i AS x, 1.0 / (i - 90000) AS y FROM generate_series(0, 99999) AS s(i)"))
