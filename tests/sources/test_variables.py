"""The typing rules, on a column of text in a file and in memory."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import lineal
from lineal.errors import DataError
from lineal.sources import ReadOptions
from lineal.sources.opening import open_table
from lineal.sources.values import to_numbers
from lineal.sources.variables import infer


def days(*parts):
    return (datetime(*parts) - datetime(1970, 1, 1)) / timedelta(1)


@pytest.fixture
def column(save):
    return lambda cells, mark=",": save(f"y{mark}x\n" + "".join(f'{n}{mark}"{c}"\n' for n, c in enumerate(cells)))


@pytest.fixture(params=["file", "frame"])
def numbers(request, column):
    def numbers(cells, **given):
        options = ReadOptions(**given)
        table = open_table(column(cells) if request.param == "file" else pl.DataFrame({"x": cells}), options, ["x"])
        variable = infer(table, "x", options, "either")
        if variable.kind == "text":
            return "text"
        return np.concatenate(
            [to_numbers(chunk, variable, options) for chunk in table.chunks({"x": False}, 1)]
        ).tolist()

    return numbers


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "NA", " N/A ", "", "#N/A", "null", "NULL", "NaN", "nan"], [1.0] + [np.nan] * 8),
        (["TRUE", "false", "True", "NA"], [1, 0, 1, np.nan]),
        (["2024-02-29", "2024/3/1"], [days(2024, 2, 29), days(2024, 3, 1)]),
        (
            ["2024-01-02", "2024-01-02 03:04", "2024-01-02T03:04:05.25"],
            [days(2024, 1, 2), days(2024, 1, 2, 3, 4), days(2024, 1, 2, 3, 4, 5, 250000)],
        ),
        (
            ["2024-01-02T03:00Z", "2024-01-02 04:00:00+01:00", "2024-01-01 22:00:00 -0500", "2024-01-02 08:30+05:30"],
            [days(2024, 1, 2, 3)] * 4,
        ),
        (["20140502T000000", "20140502T133000"], [days(2014, 5, 2), days(2014, 5, 2, 13, 30)]),
        (["1960-01", "1960-12"], [days(1960, 1, 1), days(1960, 12, 1)]),
        (["Jan 2024", "September 2024"], [days(2024, 1, 1), days(2024, 9, 1)]),
        (["31.12.2024 10:00", "01.02.2024 00:00"], [days(2024, 12, 31, 10), days(2024, 2, 1)]),
        (["12/31/99 12:05 AM", "1/2/24 1:00:30 pm"], [days(1999, 12, 31, 0, 5), days(2024, 1, 2, 13, 0, 30)]),
        (
            ["2 Jan 2024", "March 3, 2024", "Mon, 4th Mar 2024", "05-MAR-24"],
            [days(2024, 1, 2), *(days(2024, 3, k) for k in (3, 4, 5))],
        ),
        (["8:30", "23:59:59.5", "12:00 am", "12:30 PM"], [30600, 86399.5, 0, 45000]),
        (["1,234", "0,5", "1.234", "-1.234.567,5"], [1.234, 0.5, 1234, -1234567.5]),
        (["1,234.5", "1,234,567", "2,500", "12,34,567"], [1234.5, 1234567, 2500, 1234567]),
        (["1 234", "12\xa0345", "1'000.5"], [1234, 12345, 1000.5]),
        (["12%", "3.5 %", "-0.7%", "0"], [0.12, 0.035, -0.007, 0]),
        (["$59,222.00", "($5)", "-$3", "$-2", "$(1,000)", "7"], [59222, -5, -3, -2, -1000, 7]),
        (["$1,234", "$20"], [1234, 20]),
        (["1.234,50 €", "-3 €", "4,5- €"], [1234.5, -3, -4.5]),
        (["(5)", "3", "4-", "−1e-3"], [-5, 3, -4, -0.001]),
    ],
)
def test_text_is_read_as_what_it_spells(cells, values, numbers):
    np.testing.assert_array_equal(numbers(cells), values)


@pytest.mark.parametrize(
    "cells",
    [
        ["None", "NA", " low "],
        ["36 months", "60 months"],
        ["Jan", "Feb", "May"],
        ["18-24", "25-34", "65+"],
        ["2009-10", "2010-11", "2011-12"],
        ["1990-95", "1995-99", "2000-05"],
        ["1.2.10", "1.3.11"],
        ["10.0.0.1", "192.168.1.20"],
        ["Market 12", "Junction 4"],
    ],
)
def test_text_that_only_resembles_a_number_or_date_stays_text(cells, numbers):
    assert numbers(cells) == "text"


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1,234", "2,500", "12"], 'ambiguous.*1.234, set decimal=",".*1234, set decimal="."'),
        (["£3", "$5", "$6"], "another currency"),
        (["12", "5%", "6%"], "percent"),
        ([f"{n}.5 kg" for n in range(30)], "with a unit"),
        (["01/02/2024", "03/04/2024"], "day and month.*date_order"),
        (["02/13/2024", "13/02/2024", "14/02/2024"], "not a date with the day first"),
        (["2024-02-30", "2024-02-01"], "not a date"),
        (["2024-02-03 10:00 EST"], "abbreviation"),
        (["<0.5", "<0.5", "<0.5", "1"], 'not a number.*na="<0.5"'),
        (["?"] * 9 + ["1", "2"], "not a number"),
        (["maybe", "TRUE", "FALSE"], "TRUE or FALSE"),
        (["1.5", "0,5", "2,25"], "one mark"),
        (["1,23,4", "1.5", "2.5"], "not a number"),
    ],
)
def test_doubtful_cells_name_the_cause_and_still_work_as_labels(cells, cause, numbers, column, read):
    with pytest.raises(DataError, match=f"`x` holds .* at (line 2|row 0) .*{cause}"):
        numbers(cells)
    assert read(column(cells), "x", labels="x")[0][0] is not None


def test_later_rows_settle_what_the_first_leave_open(tiny_blocks, column, read):
    assert read(column(["01/02/2024"] * 100 + ["13/02/2024"]), "x")[0] == (days(2024, 2, 1),)
    assert read(column(["1.167"] * 100 + ["2,5"], ";"), "x")[0] == (1167,)


def test_a_row_of_units_is_named(save, read):
    with pytest.raises(DataError, match=r"`m2` at line 2 .*row of units"):
        read(save("y,x\nkg,m2\n1,2\n3,4\n"), "xy")


def test_the_decimal_option_settles_three_digits_after_a_mark(column, read):
    assert read(column(["1,234"]), "x", decimal=",") == [(1.234,)]
    with pytest.raises(DataError, match="ambiguous"):
        read(column(["1.234", "12"], ";"), "x")
    assert read(column(["1.234"], ";"), "x", decimal=".") == [(1.234,)]


def test_a_late_point_under_decimal_commas_is_between_thousands_or_refused(tiny_blocks, save, read):
    assert read(save("y;x\n" + "0,5;1\n" * 100 + "1.234;1\n"), "yx")[-1] == (1234, 1)
    with pytest.raises(DataError, match=r"`1\.23` at line 102"):
        read(save("y;x\n" + "0,5;1\n" * 100 + "1.23;1\n"), "yx")


@pytest.mark.parametrize(("mark", "late"), [(",", "0.4,0.8"), (";", "0,4;0,8")])
def test_decimals_that_appear_late_are_kept(mark, late, save, read):
    path = save(f"x{mark}y\n" + f"1{mark}2\n" * 90_000 + f"{late}\n" * 10)
    assert read(path, "xy") == [(1, 2)] * 90_000 + [(0.4, 0.8)] * 10


@pytest.mark.parametrize(("late", "value"), [("2.5", 2.5), ("a", "a"), ("2024-01-02", days(2024, 1, 2))])
def test_a_column_that_starts_empty_is_judged_by_later_rows(late, value, tiny_blocks, column, read):
    assert read(column([""] * 100 + [late]), "x")[-2:] == [(None,), (value,)]


def test_extra_missing_words_cover_codes_however_written(tiny_blocks, column, read):
    cells = ["1"] * 50 + ["-999", " -999", "-999.0"] * 20 + ["-"]
    assert read(column(cells), "x", na=["-", "-999"]) == [(1,)] * 50 + [(None,)] * 61
    assert read(column(cells), "x", na=["-", "-999"], labels="x") == [(1,)] * 50 + [(None,)] * 61


def test_labels_stay_exact(column, read):
    cells = ["900000000000000331", " 007 ", "1,50"]
    assert read(column(cells, ";"), "x", labels="x") == [(900000000000000331,), ("007",), ("1.50",)]


def test_text_asked_for_as_a_value_is_refused(column):
    with pytest.raises(DataError, match="`x` holds `a` at line 2"):
        lineal.fit("x ~ y", column("abc"))
