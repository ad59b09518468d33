"""Rows of totals are left out wherever they are read from, and rows that only share their label stay."""

import gzip
import io
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lineal
from lineal.errors import DataError
from lineal.sources import ReadOptions
from lineal.sources.opening import open_files

ROWS = [(f"shop {k}", 200 - 2 * (k * 7 % 31), k * 7 % 31) for k in range(60)]


def total(label, rows=ROWS):
    return label, sum(row[1] for row in rows), sum(row[2] for row in rows)


def mean(label, rows=ROWS):
    return label, *(round(one / len(rows), 1) for one in total("", rows)[1:])


def in_groups(size):
    groups = [ROWS[at : at + size] for at in range(0, 60, size)]
    return [row for k, group in enumerate(groups) for row in [*group, total(f"Region {k} Total", group)]]


def as_csv(rows):
    return "shop,y,x\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


FIRMS = [("Total", *row[1:]) if k % 4 == 3 else row for k, row in enumerate(ROWS)]
TABLES = {
    **{f"labelled {label}": [*ROWS, total(label)] for label in ("TOTAL:", "Grand total", "Sum", "Summe", "Gesamt")},
    "empty label": [*ROWS, total("")],
    "unknown label": [*ROWS, total("合計")],
    "quoted": [*ROWS, total('"Total,\nall shops"')],
    "a mean among sums": [*ROWS, ("Total", total("")[1], 15.1)],
    "blank rows below": [*ROWS, total("Total"), *[("", "", "")] * 50],
    "subtotals": in_groups(5),
    "subtotals and total": [*in_groups(5), total("Grand Total")],
    "late subtotals and total": [*in_groups(30), total("Grand Total")],
    "one subtotal": [*ROWS, total("Subtotal")],
    "means": [*ROWS, mean("Average")],
    "a foot of statistics": [*ROWS, total("Total"), mean("Mean"), ("Min", 140, 0), ("Max", 200, 30)],
    "means above a total": [*ROWS, mean("Average"), total("Total")],
    "means of groups": [
        *(row for at in range(0, 60, 4) for row in [*ROWS[at : at + 4], mean(f"{at} Average", ROWS[at : at + 4])]),
        mean("Grand Average"),
    ],
    "a grade called Average": [("Average", *row[1:]) if k % 5 == 4 else row for k, row in enumerate(ROWS)],
    "a last row called Average": [*ROWS[:-1], ("Average", *ROWS[-1][1:])],
    "a last shop called Max": [*ROWS[:-1], ("Max", *ROWS[-1][1:]), mean("Average")],
    "a last row called Max": [*ROWS[:-1], ("Max", *ROWS[-1][1:])],
    "a firm called Total": FIRMS,
    "that firm and a total": [*FIRMS, total("Total")],
}


def used(rows):
    return [row for row in rows if row[0] is not None]


@pytest.fixture(params=["one block", "many blocks"])
def any_size(request):
    if request.param == "many blocks":
        request.getfixturevalue("tiny_blocks")


@pytest.mark.parametrize("name", TABLES)
def test_only_totals_are_left_out(name, any_size, save, read, monkeypatch):
    content, wanted = as_csv(TABLES[name]).encode(), [row[1:] for row in ROWS]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    for source in save(content), save(gzip.compress(content), "a.csv.gz"), "-":
        assert used(read(source, "yx")) == wanted
    assert used(read([save(content, "a.csv"), save(content, "b.csv")], "yx")) == wanted * 2
    pieces = pickle.loads(pickle.dumps(open_files(save(content), ReadOptions(), "yx").split(150)))
    chunks = [chunk for piece in pieces for chunk in piece.chunks({"y": True, "x": True})]
    assert [float(y) for chunk in chunks for y in chunk.frame["y"].drop_nulls()] == [row[1] for row in ROWS]


@pytest.mark.parametrize("name", ["labelled Sum", "empty label", "subtotals and total", "that firm and a total"])
def test_a_sheet_is_read_likewise(name, tmp_path, read):
    pd.DataFrame(TABLES[name], columns=["shop", "y", "x"]).to_excel(path := tmp_path / "a.xlsx", index=False)
    assert used(read(path, "yx")) == [row[1:] for row in ROWS]


@pytest.mark.parametrize("name", [name for name in TABLES if "labelled" not in name and "blank" not in name])
def test_so_is_a_frame_or_a_parquet_file(name, source):
    model = lineal.fit("y ~ x", source(pd.DataFrame(TABLES[name], columns=["shop", "y", "x"])))
    assert (model.n_obs, *model.coef.to_dict().values()) == pytest.approx((60, 200, -2))


def test_the_label_may_be_in_any_library_s_frame_or_in_an_index(tmp_path):
    frame = pd.DataFrame([*ROWS, total("All")], columns=["shop", "y", "x"])
    (indexed := frame.set_index("shop")).rename_axis(None).to_parquet(tmp_path / "a.parquet")
    others = pl.from_pandas(frame), pa.table(frame), frame.to_dict("list"), frame.to_dict("records")
    for data in (indexed, tmp_path / "a.parquet", frame.astype({"shop": "category"}), *others):
        model = lineal.fit("y ~ x", data, chunk_rows=7)
        assert "1 row of totals left out" in str(model)
        assert model.predict(data)[-2:] == pytest.approx([ROWS[-1][1], np.nan], nan_ok=True)
    assert lineal.fit(frame[["shop"]].assign(shop=["a", "b"] * 30 + ["Total"], x=frame.x), frame.y).n_obs == 60


def test_the_total_of_a_large_parquet_file_is_found_by_its_size(tmp_path):
    frame = pl.DataFrame([*ROWS * 2000, total("Total", ROWS * 2000)], ["shop", "y", "x"], orient="row")
    frame.write_parquet(tmp_path / "a.parquet")
    assert lineal.fit("y ~ x", tmp_path / "a.parquet").n_obs == 120_000


LONG = pl.DataFrame(ROWS * 400, ["shop", "y", "x"], orient="row").cast({"y": float, "x": float})
FEET = {
    "sums": total("Total", ROWS * 400),
    "means": mean("Average"),
    "sums by another name": total("World", ROWS * 400),
}


@pytest.mark.parametrize("foot", FEET)
def test_a_total_is_found_at_the_end_of_a_long_query_stream_or_stata_file(foot, tmp_path):
    whole = pl.concat([LONG, last := pl.DataFrame([FEET[foot]], LONG.schema, orient="row")])
    whole.to_pandas().to_stata(tmp_path / "a.dta", write_index=False)
    streams = whole.to_arrow().to_reader(7000), iter([*LONG.iter_slices(6000), last])
    for data in (whole.lazy(), tmp_path / "a.dta", *streams):
        model = lineal.fit("y ~ x", data)
        assert (model.n_obs, "1 row of totals left out" in str(model)) == (24_000, True)


@pytest.mark.parametrize("size", [600, 12_000])
def test_subtotals_are_found_inside_the_frames_of_a_stream(size):
    groups = [[rows, rows.sum().with_columns(shop=pl.lit("Subtotal"))] for rows in LONG.iter_slices(size)]
    whole = pl.concat([one for group in groups for one in group])
    model = lineal.fit("y ~ x", whole.iter_slices(7000))
    assert model.n_obs == 24_000
    assert (np.isnan(model.predict(whole.iter_slices(7000))) == (whole["shop"] == "Subtotal").to_numpy()).all()


def test_a_rollup_is_left_out_of_a_query_with_absorbed_effects_too():
    duckdb = pytest.importorskip("duckdb")
    (connection := duckdb.connect()).register("t", LONG.with_row_index("k").to_arrow())
    columns = "k::TEXT AS k, CASE WHEN grouping(t.k) = 0 THEN min(x) % 3 END AS f, sum(y) AS y, sum(x) AS x"
    query = f"SELECT {columns} FROM t GROUP BY ROLLUP (t.k) ORDER BY t.k"
    for formula in "y ~ x", "y ~ x | f":
        assert lineal.fit(formula, connection.sql(query)).n_obs == 24_000


def test_a_column_of_rare_remarks_starts_no_search(monkeypatch):
    monkeypatch.delattr("lineal.sources.margins.with_totals_marked")
    assert lineal.fit("y ~ x", LONG[:60].with_columns(shop=pl.Series(["late", *[None] * 59]))).n_obs == 60


def test_a_firm_called_total_late_in_a_stream_is_data():
    late = pl.DataFrame(FIRMS, LONG.schema, orient="row")
    assert lineal.fit("y ~ x", iter([*LONG.iter_slices(6000), late, LONG])).n_obs == 48_060


def test_ratings_that_are_the_means_by_chance_are_not_dropped(save):
    path = save("grade,y,x\nGood,5,4\nPoor,1,2\nGood,4,5\nPoor,2,1\nPoor,2,4\nAverage,3,3\n")
    with pytest.raises(DataError, match=r"only by chance.* last_line=7"):
        lineal.fit("y ~ x", path)
    assert [lineal.fit("y ~ x", path, last_line=line).n_obs for line in (6, 7)] == [5, 6]


def test_a_last_row_without_a_name_is_data_if_it_has_a_zero_for_a_sum(save):
    path = save("name,y,x\na,1,1\nb,0,1\nc,1,0\nd,0,1\n,2,0\n")
    assert [lineal.fit("y ~ x", data).n_obs for data in (path, pd.read_csv(path))] == [5, 5]


def test_a_doubtful_total_in_a_frame_gets_advice_that_fits_a_frame():
    frame = pd.DataFrame([*ROWS[2:], total("Total")], columns=["shop", "y", "x"])
    with pytest.raises(DataError, match=r"row 58 .* Remove it, or if it is data, change its label"):
        lineal.fit("y ~ x", frame)
    assert lineal.fit("y ~ x", frame.replace("Total", "Big")).n_obs == 59


def test_the_total_of_a_large_file_is_counted_and_not_predicted(save):
    path = save(as_csv([*ROWS * 400, total("Total", ROWS * 400)]))
    model = lineal.fit("y ~ x", path)
    assert np.asarray(model.coef) == pytest.approx([200, -2])
    model.save(saved := path.with_suffix(".json"))
    for summary in str(model.summary()), str(lineal.load(saved).summary()):
        assert "24,000 of 24,001" in summary
        assert "1 row of totals left out." in summary
        assert "missing" not in summary
    assert model.predict(path)[-2:] == pytest.approx([ROWS[-1][1], np.nan], nan_ok=True)


def test_workers_leave_out_the_total_of_each_part(save):
    distributed = pytest.importorskip("distributed")
    parts = [save(as_csv(TABLES[name]), f"{name}.csv") for name in ("labelled Sum", "subtotals")]
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, **local) as cluster:
        model = lineal.fit("y ~ x", parts, scheduler=cluster.scheduler_address)
    assert (model.coef["x"], model.n_obs) == (pytest.approx(-2), 120)


def test_a_label_may_stand_in_a_numeric_column_among_amounts(any_size, save, read):
    rows = [(k, f'"${100 * y:,}"', x) for k, (_, y, x) in enumerate(ROWS)]
    path = save(as_csv([*rows, ("Total", f'"${100 * total("")[1]:,}"', "")]))
    assert read(path, ["shop", "y"]) == [*((k, 100 * row[1]) for k, row in enumerate(ROWS)), (None, None)]


@pytest.mark.parametrize(
    "rows",
    [
        [("a", 1, 2), ("b", 2, 4), ("c", 3, 6)],
        [("BP", 1, 20), ("Shell", 2, 35), ("Total", 3, 24), ("Eni", 4, 9)],
        [("BP", 10, 1), ("Eni", 12, 0), ("Shell", 9, 0), ("Total", 14, 1)],
        [("Total", 14, 1), ("BP", 10, 1), ("Eni", 12, 0), ("Shell", 9, 0)],
        [("Total" if k % 3 else "BP", [1, -1, 1, 1, -1, -1][k % 6], 0) for k in range(30)],
        [("a", 2**k, 2**k) for k in range(20)],
        [*(("a", 1, k) for k in range(5)), ("b", 5, 5)],
    ],
)
def test_chance_makes_no_total(rows, save, read):
    assert read(save(as_csv(rows)), "yx") == [row[1:] for row in rows]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([total("Total"), *ROWS], "line 2 .* rows below"),
        ([total("Total", ROWS[:3]), *ROWS[:3], total("Total", ROWS[3:6]), *ROWS[3:6]], "line 2 .* rows below"),
        ([*ROWS, ("Average", 175, 14.5)], "line 62 .* not quite .*last_line=61"),
        ([*ROWS[2:], total("Total")], "line 60 .* looks like a total"),
        ([*in_groups(5)[:-2], total("Total", ROWS[-5:]), ROWS[0]], "line 72 .* Unlike other"),
    ],
)
def test_a_total_in_doubt_is_refused(rows, cause, any_size, save, read):
    with pytest.raises(DataError, match=cause):
        read(save(as_csv(rows)), "yx")


@pytest.mark.parametrize("at", [0, 7])
def test_exact_means_are_found_above_or_among_the_rows(at, save, read):
    rows = [*ROWS[:7], *ROWS[7 : 7 + at]]
    means = ("Average", *(one / 7 for one in total("", ROWS[:7])[1:]))
    assert used(read(save(as_csv([*rows[:at], means, *rows[at:]])), "yx")) == [row[1:] for row in rows]


SHOPS = "s,x,y\na,1,30\nb,2,28\nc,4,23\nd,5,21\ne,3,25\n"


@pytest.mark.parametrize("label", ["Total", "World", ""])
def test_a_total_is_found_above_footnotes(save, label):
    model = lineal.fit("y ~ x", save(f"{SHOPS}{label},15,127\nSource: the census,,\nProvisional,,\n"))
    assert model.coef["x"] == pytest.approx(-2.3)


def test_a_total_that_does_not_add_up_is_refused_above_a_footnote_too(save):
    with pytest.raises(lineal.DataError, match="last_line=6"):
        lineal.fit("y ~ x", save(f"{SHOPS}Total,16,128\nSource: the census,,\n"))


def test_a_named_last_row_with_an_empty_note_is_data_although_it_adds_up(save):
    assert lineal.fit("y ~ x", save("name,x,y,note\nA,0,0,control\nB,10,1.1,\nC,20,2.3,\nD,30,3.4,\n")).n_obs == 4
