import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lineal
from lineal.errors import DataError, LinealError
from lineal.sources import ReadOptions
from lineal.sources.opening import open_files


def test_parts_with_differing_types_are_one_table(tmp_path, read):
    pl.DataFrame({"y": [None], "x": [0]}).write_parquet(tmp_path / "0.parquet")
    pl.DataFrame({"y": pl.Series([1], dtype=pl.Int8), "x": [2]}).write_parquet(tmp_path / "a[1].PARQUET")
    pl.DataFrame({"x": [float("nan")], "Y": [0.1]}).write_parquet(tmp_path / "b.parquet")
    pl.DataFrame(schema={"y": pl.String}).write_parquet(tmp_path / "c.parquet")
    assert read(tmp_path, "yx") == [(None, 0), (1, 2), (0.1, None)]
    pl.DataFrame({"y": ["a"], "x": [1]}).write_parquet(tmp_path / "d.parquet")
    with pytest.raises(DataError, match=r"String in `.*d\.parquet`"):
        read(tmp_path, "yx")


def test_the_pandas_index_is_left_out(tmp_path):
    pd.DataFrame({"y": [1, 2, 3]}, index=[5, 3, 9]).to_parquet(tmp_path / "a.parquet")
    assert open_files(tmp_path, ReadOptions(), ["y"]).names == ["y"]


def test_an_enum_keeps_its_order(tmp_path, read):
    pl.DataFrame({"g": pl.Series(["hi", "lo"], dtype=pl.Enum(["lo", "hi"]))}).write_parquet(tmp_path / "a.pq")
    assert open_files(tmp_path, ReadOptions(), ["g"]).storage("g").categories.to_list() == ["lo", "hi"]
    assert read(tmp_path, "g", na="hi") == [(None,), ("lo",)]
    with pytest.raises(DataError, match="`hi` at row 0"):
        lineal.fit("g ~ 1", tmp_path)


def test_names_are_never_patterns(tmp_path, read):
    pl.DataFrame({"*": [1], "^a.*$": [2], "ab": [3]}).write_parquet(tmp_path / "a.parquet")
    assert read(tmp_path, ["*", "^a.*$"]) == [(1, 2)]


def test_a_large_file_streams_and_splits_in_order(tmp_path):
    pl.select(y=pl.int_range(250_000)).write_parquet(path := tmp_path / "a.parquet", row_group_size=30_000)
    table = open_files(path, ReadOptions(), ["y"])
    pieces = pickle.loads(pickle.dumps(table.split(path.stat().st_size // 2)))
    assert len(pieces) > 1
    for tables in [table], pieces:
        chunks = [chunk for piece in tables for chunk in piece.chunks({"y": True}, original=True)]
        assert pl.concat(chunk.frame for chunk in chunks)["y"].to_list() == list(range(250_000))
        assert chunks[-1].locate(0).startswith(f"row {chunks[-1].original.item(0, 0):,} ")
        assert sum(chunk.frame.height for piece in tables for chunk in piece.chunks({})) == 250_000


def test_truncation_and_options_for_text_are_refused(tmp_path, read):
    pl.DataFrame({"y": [1]}).write_parquet(path := tmp_path / "a.parquet")
    with pytest.raises(LinealError, match="`separator` has no effect"):
        read(path, "y", separator=";")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(DataError, match="truncated"):
        read(path, "y")


def test_float32_columns_are_aliased_at_their_own_noise(tmp_path):
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(99, 3)).astype("f4"), ["a", "b", "y"])
    frame.with_columns(c=pl.col("a") + pl.col("b")).write_parquet(tmp_path / "a.parquet")
    assert lineal.fit("y ~ .", tmp_path / "a.parquet").aliased == ["c"]


@pytest.mark.parametrize("writer", ["polars", "pandas"])
def test_the_pieces_of_a_file_read_as_the_whole_does(tmp_path, writer):
    n = 5000
    frame = pl.DataFrame({"a.b": np.arange(n), "a": np.arange(n) / 7, "*": ["u", None] * (n // 2)}).with_columns(
        order=pl.Series(["lo", "hi"] * (n // 2), dtype=pl.Enum(["lo", "hi"])),
        day=pl.col("a.b").cast(pl.Date),
        when=pl.col("a.b").cast(pl.Datetime("ms", "UTC")),
    )
    (path := tmp_path / "year=2024" / "a.parquet").parent.mkdir()
    (frame.write_parquet if writer == "polars" else frame.to_pandas().to_parquet)(path, row_group_size=700)
    table = open_files(tmp_path, ReadOptions(), ["year"])

    def rows(tables, names):
        request = dict.fromkeys(names, False)
        return [row for one in tables for chunk in one.chunks(request) for row in chunk.frame.rows()]

    requests = [table.names, ["a"], ["year"]]
    whole = [rows([table], names) for names in requests]
    assert len(whole[0]) == n
    assert [rows(table.split(path.stat().st_size // 6), names) for names in requests] == whole


@pytest.mark.parametrize("n", [100, 100_001])
def test_int96_times_past_2262_keep_their_day(n, tmp_path):
    days = np.where(np.arange(n) % 100, np.arange(n) % 999, 2_932_896)  # The last is 9999-12-31.
    table = pa.table({"t": days.astype("M8[D]").astype("M8[us]"), "y": 2.0 * days + 1})
    pq.write_table(table, path := tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert lineal.fit("y ~ t", path).coef["t"] == pytest.approx(2, rel=1e-12)


@pytest.mark.parametrize("n", [100, 100_001])
def test_a_flipped_bit_fails_the_checksum(n, tmp_path, read):
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    pq.write_table(pa.table({"y": np.arange(float(n))}), path := tmp_path / "a.parquet", **options)
    content = bytearray(path.read_bytes())
    content[content.index(np.float64(50).tobytes()) + 6] ^= 1
    path.write_bytes(content)
    with pytest.raises(DataError, match="damaged"):
        read(path, "y")


@pytest.mark.parametrize("n", [100, 100_001])
@pytest.mark.parametrize("kind", ["offset", "int128", "decimal256"])
def test_columns_of_rare_types_can_be_ignored_or_used(kind, n, tmp_path):
    path, z = tmp_path / "a.parquet", np.arange(n) % 7
    columns = {"x": z, "y": 3.0 * z + 1}
    if kind == "int128":
        pl.DataFrame(columns).with_columns(z=pl.col("x").cast(pl.Int128)).write_parquet(path)
    else:
        stored = pa.timestamp("s", "+05:30") if kind == "offset" else pa.decimal256(50, 2)
        pq.write_table(pa.table({**columns, "z": pa.array(z * 86400 if kind == "offset" else z).cast(stored)}), path)
    for name in "xz":
        assert np.asarray(lineal.fit(f"y ~ {name}", path).coef) == pytest.approx([1, 3])
