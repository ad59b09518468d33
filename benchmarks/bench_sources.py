"""Streams and URLs, against loading them whole and fitting the frame, which needs memory for all the rows."""

import atexit
import io
import sys
from contextlib import ExitStack
from pathlib import Path

import duckdb
import polars as pl

import lineal
from benchmarks.data import arrays
from benchmarks.harness import Race, job

N_ROWS, N_COLUMNS = 2_000_000, 10


def rows():
    x, y = arrays(N_ROWS, N_COLUMNS)
    return pl.DataFrame(x).with_columns(y=y)


def coef(data, cov=None):
    return lineal.fit("y ~ .", data, cov=cov).coef


@job("iterator of frames: 2M x 10", 0.5, kind="frames")
@job("DuckDB query: 2M x 10", 0.8, kind="query")
@job("DuckDB query: 2M x 10, HC1", 0.8, kind="query", cov="HC1")
def of_streams(kind, cov=None):
    frame, connection = rows(), duckdb.connect()
    if kind == "frames":
        return Race(lambda: coef(frame.iter_slices(100_000)), {"the whole frame": lambda: coef(frame)})
    connection.from_arrow(frame.to_arrow()).create("t")
    return Race(
        lambda: coef(connection.sql("FROM t"), cov), {"loading it": lambda: coef(connection.sql("FROM t").pl(), cov)}
    )


@job("CSV over HTTP on loopback: 2M x 10", 1.0, suffix="csv")
@job("Parquet over HTTP on loopback: 2M x 10", 1.0, suffix="parquet")
def of_urls(suffix):
    import pandas as pd

    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from servers import serving

    getattr(rows(), f"write_{suffix}")(stream := io.BytesIO())
    server = (held := ExitStack()).enter_context(serving())
    atexit.register(held.close)  # Later than this, its thread could no longer be stopped.
    server.files, server.tags, url = {f"a.{suffix}": stream.getvalue()}, False, f"{server.url}/a.{suffix}"
    return Race(lambda: coef(url), {"pandas, then a fit": lambda: coef(getattr(pd, f"read_{suffix}")(url))})
