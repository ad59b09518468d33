from datetime import UTC, date, datetime, time

import pytest

from lineal.data.files import ReadOptions, open_files
from lineal.errors import DataError


@pytest.fixture
def column(save):
    return lambda cells, mark=",": save(f"y{mark}x\n" + "".join(f'{n}{mark}"{c}"\n' for n, c in enumerate(cells)))


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1", "NA", " N/A ", "", "#N/A", "null", "NaN", "nan"], "number", [1.0] + [None] * 7),
        (["None", "NA", " low "], "text", ["None", None, "low"]),
        (["TRUE", "false", "True", "NA"], "number", [True, False, True, None]),
        (["2024-02-29", "2024/3/1"], "date", [date(2024, 2, 29), date(2024, 3, 1)]),
        (
            ["2024-01-02", "2024-01-02 03:04", "2024-01-02T03:04:05.25"],
            "date",
            [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4), datetime(2024, 1, 2, 3, 4, 5, 250000)],
        ),
        (
            ["2024-01-02T03:00Z", "2024-01-02 04:00:00+01:00", "2024-01-01 22:00:00 -0500"],
            "date",
            [datetime(2024, 1, 2, 3, tzinfo=UTC)] * 3,
        ),
        (["8:30", "23:59:59.5"], "duration", [time(8, 30), time(23, 59, 59, 500000)]),
        (["1,234", "0,5"], "number", [1.234, 0.5]),
        (["36 months", "60 months"], "text", ["36 months", "60 months"]),
        (["Jan", "Feb", "May"], "text", ["Jan", "Feb", "May"]),
        (["18-24", "25-34", "65+"], "text", ["18-24", "25-34", "65+"]),
    ],
)
def test_columns_are_read_as_what_they_hold(cells, kind, values, column, read):
    assert open_files(column(cells), ReadOptions(), ["x"]).kind("x") == kind
    assert read(column(cells), "x") == [(value,) for value in values]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1,234", "2,500", "12"], 'ambiguous.*decimal=","'),
        (["1,234.5", "1,234,567"], "thousands"),
        (["1.234,5", "1.234.567"], "thousands"),
        (["1 234", "12\xa0345"], "thousands"),
        (["12%", "3.5 %"], "percent"),
        (["$5", "1.234,50 €", "-£3"], "currency"),
        ([f"{n}.5 kg" for n in range(30)], "with a unit"),
        (["(5)", "3", "4"], "negative"),
        (["01/02/2024", "03/04/2024"], "day and month"),
        (["31.12.2024 10:00"], "day and month"),
        (["2 Jan 2024", "March 3, 2024"], "ISO"),
        (["2024-02-30", "2024-02-01"], "not a date"),
        (["2024-02-03 10:00", "2024-02-01 10:00Z"], "UTC offset"),
        (["<0.5", "<0.5", "<0.5", "1"], 'not a number.*na="<0.5"'),
        (["?"] * 9 + ["1", "2"], "not a number"),
        (["maybe", "TRUE", "FALSE"], "TRUE or FALSE"),
        (["1.234", "0,5", "2,25"], 'ambiguous.*decimal="."'),
        (["1.5", "0,5", "2,25"], "one mark"),
    ],
)
def test_doubtful_cells_name_the_cause_and_still_work_as_labels(cells, cause, column, read):
    with pytest.raises(DataError, match=f"`x` holds .* line 2 of .*{cause}"):
        read(column(cells), "x")
    assert read(column(cells), "x", labels="x")[0] == (cells[0],)


def test_kind_refuses_dates_that_are_not_iso(column):
    with pytest.raises(DataError, match="YYYY-MM-DD"):
        open_files(column(["01/02/2024"]), ReadOptions(), ["x"]).kind("x")


def test_a_row_of_units_is_named(save, read):
    with pytest.raises(DataError, match=r"`m2` at line 2 .*row of units"):
        read(save("y,x\nkg,m2\n1,2\n3,4\n"), "xy")


def test_the_decimal_option_settles_three_digits_after_a_mark(column, read):
    assert read(column(["1,234"]), "x", decimal=",") == [(1.234,)]
    with pytest.raises(DataError, match="ambiguous"):
        read(column(["1.234", "12"], ";"), "x")
    assert read(column(["1.234"], ";"), "x", decimal=".") == [(1.234,)]


def test_a_late_point_under_decimal_commas_is_refused(tiny_blocks, save, read):
    with pytest.raises(DataError, match=r"`1\.234` at line 102"):
        read(save("y;x\n" + "0,5;1\n" * 100 + "1.234;1\n"), "yx")


@pytest.mark.parametrize(("mark", "late"), [(",", "0.4,0.8"), (";", "0,4;0,8")])
def test_decimals_that_appear_late_are_kept(mark, late, save, read):
    path = save(f"x{mark}y\n" + f"1{mark}2\n" * 90_000 + f"{late}\n" * 10)
    assert read(path, "xy") == [(1, 2)] * 90_000 + [(0.4, 0.8)] * 10


@pytest.mark.parametrize(("late", "value"), [("2.5", 2.5), ("a", "a"), ("2024-01-02", date(2024, 1, 2))])
def test_a_column_that_starts_empty_is_judged_by_later_rows(late, value, tiny_blocks, column, read):
    assert read(column([""] * 100 + [late]), "x")[-2:] == [(None,), (value,)]


def test_extra_missing_words_cover_codes_however_written(tiny_blocks, column, read):
    cells = ["1"] * 50 + ["-999", " -999", "-999.0"] * 20 + ["-"]
    assert read(column(cells), "x", na=["-", "-999"]) == [(1,)] * 50 + [(None,)] * 61
    assert read(column(cells), "x", na=["-", "-999"], labels="x") == [("1",)] * 50 + [(None,)] * 61


def test_labels_stay_exact(column, read):
    cells = ["900000000000000331", " 007 ", "1,50"]
    assert read(column(cells, ";"), "x", labels="x") == [("900000000000000331",), ("007",), ("1.50",)]


def test_text_asked_for_as_a_value_is_refused(column):
    with pytest.raises(DataError, match="`x` holds `a` at line 2"):
        list(open_files(column("abc"), ReadOptions(), ["x"]).chunks({"x": "value"}))
