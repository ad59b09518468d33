"""One sales table, saved as each country's spreadsheets save it, gives one fit or is refused as ambiguous."""

import csv
import io
import re
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import lineal
from lineal.errors import DataError


class Custom(NamedTuple):
    separator: str
    decimal: str
    thousands: str
    money: str
    debt: str
    percent: str
    day: str
    order: str | None = "dmy"


CUSTOMS = {
    "US": Custom(",", ".", ",", "${}", "(${})", "{}%", "{0.month}/{0.day}/{0.year}", "mdy"),
    "US accounting": Custom(",", ".", ",", " $ {} ", " $ ({})", "{}%", "{:%m/%d/%y} 12:00 AM", "mdy"),
    "US in words": Custom("\t", ".", ",", "USD {}", "-USD {}", "{}%", "{:%A, %B %d, %Y}", None),
    "UK": Custom(",", ".", ",", "£{}", "-£{}", "{}%", "{:%d/%m/%Y}"),
    "UK short": Custom(",", ".", ",", "{}", "({})", "{}%", "{:%d-%b-%y}", None),
    "German": Custom(";", ",", ".", "{} €", "-{} €", "{} %", "{:%d.%m.%Y}"),
    "German ledger": Custom(";", ",", ".", "{}", "{}-", "{}%", "{:%d.%m.%y}"),
    "French": Custom(";", ",", "\u202f", "{}\xa0€", "-{}\xa0€", "{}\xa0%", "{:%d/%m/%Y}"),
    "Dutch": Custom(";", ",", ".", "€ {}", "€ -{}", "{}%", "{0.day}-{0.month}-{0.year}"),
    "Swedish": Custom(";", ",", "\xa0", "{} kr", "−{} kr", "{} %", "{:%Y-%m-%d}", None),
    "Swiss": Custom(";", ".", "’", "CHF {}", "CHF-{}", "{}%", "{:%d.%m.%Y}"),
    "Swiss francs": Custom(";", ".", "'", "Fr. {}", "Fr. -{}", "{}%", "{:%d.%m.%Y}"),
    "Indian": Custom(",", ".", "lakh", "₹ {}", "-₹ {}", "{}%", "{:%d-%m-%Y}"),
    "Indian rupees": Custom(",", ".", "lakh", "Rs. {}", "Rs. -{}", "{}%", "{:%d/%m/%Y}"),
}
HEADER, FORMULA = ["Date", "Region", "Units", "Discount", "Revenue"], "Revenue ~ Date + Units + Discount + Region"
REGIONS = ["North", 'South, "coast"', "Zürich; Ost"]


def sales(rows, seed=0, digits=2, days=400):
    """In order of date, and with amounts that grow, so that the first rows show the least."""
    rng = np.random.default_rng(seed)
    units = np.sort(rng.lognormal(6.5, 1, rows)).astype(int) + 1
    revenue = (units * rng.normal(90, 70, rows)).round(digits)
    when = [date(2024, 1, 1) + timedelta(k * days // rows) for k in range(rows)]
    return list(
        zip(
            when,
            np.resize(REGIONS, rows).tolist(),
            units.tolist(),
            (rng.integers(0, 300, rows) / 1000).tolist(),
            revenue.tolist(),
            strict=True,
        )
    )


def number(value, digits, custom):
    whole, point, rest = f"{abs(value):.{digits}f}".partition(".")
    gaps, mark = (r"(?:\d\d)*\d{3}", ",") if custom.thousands == "lakh" else (r"(?:\d{3})+", custom.thousands)
    return re.sub(rf"(?<=\d)(?={gaps}$)", mark, whole) + custom.decimal * len(point) + rest


def as_text(row, custom, digits):
    day, region, units, discount, revenue = row
    money = (custom.debt if revenue < 0 else custom.money).format(number(revenue, digits, custom))
    share = custom.percent.format(number(100 * discount, 1, custom))
    return [day and custom.day.format(day), region, number(units, 0, custom), share, money]


def write(path, rows, custom, form, digits=2, total=False):
    rows = rows + [("", "Total", sum(row[2] for row in rows), 0, sum(row[4] for row in rows))] * total
    lines = [["Sales report"], [], HEADER, *(row if form == "typed" else as_text(row, custom, digits) for row in rows)]
    if form == "csv":
        csv.writer(text := io.StringIO(), delimiter=custom.separator).writerows(lines)
        path.with_suffix(".csv").write_bytes(text.getvalue().encode("utf-8-sig"))
        return path.with_suffix(".csv")
    with xlsxwriter.Workbook(path.with_suffix(".xlsx"), {"default_date_format": "dd.mm.yy"}) as book:
        sheet = book.add_worksheet()
        for at, line in enumerate(lines):
            sheet.write_row(at, 0, line)
    return path.with_suffix(".xlsx")


def assert_right(model, rows):
    design = [[1, (day - date(1970, 1, 1)).days, u, d, g == REGIONS[1], g == REGIONS[2]] for day, g, u, d, _ in rows]
    design = np.array(design, float)
    wanted = np.linalg.lstsq(design - [0, *design.mean(0)[1:]], [row[4] for row in rows])[0]
    assert model.n_obs == len(rows)
    assert np.asarray(model.coef)[1:] == pytest.approx(wanted[1:], rel=1e-6)


@pytest.mark.parametrize("form", ["csv", "large csv", "text"])
@pytest.mark.parametrize("name", CUSTOMS)
def test_each_custom_needs_no_option(name, form, tmp_path, request):
    if form == "large csv":
        request.getfixturevalue("tiny_blocks")
    path = write(tmp_path / "a", rows := sales(30), CUSTOMS[name], form.split()[-1], total=True)
    assert_right(lineal.fit(FORMULA, path), rows)


def test_nor_does_a_workbook_with_dates_and_numbers(tmp_path):
    assert_right(lineal.fit(FORMULA, write(tmp_path / "a", rows := sales(30), None, "typed", total=True)), rows)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["5,- €", "1.200,– €", "7,50 €", "- €", "-3,-- €"], [5, 1200, 7.5, 0, -3]),
        (["12.-", "1'200.–", "7.50", "8.20-"], [12, 1200, 7.5, -8.2]),
        ([" $ -   ", " $ 1,200.50 ", " $ (3.00)"], [0, 1200.5, -3]),
        (["Rs.1,200", "Rs.5", "Rs.1,20,000"], [1200, 5, 120_000]),
        (["2. März 1970", "1. Mai 1970", "03. Dez. 69"], [60, 120, -29]),
        (["1er août 1970", "2 févr. 1970", "1 juillet 1970", "1 juin 1970"], [212, 32, 181, 151]),
        (["2 de enero de 1970", "3-dic-1969"], [1, -29]),
        (["Dec-69", "Jan-70", "Feb-70"], [-31, 0, 31]),
        (["Jan-05", "Jan-12", "Jan-19", "Feb-02"], ["Jan-05", "Jan-12", "Jan-19", "Feb-02"]),
    ],
)
def test_spellings_of_amounts_and_days(cells, values, save, read):
    assert read(save("x\ty\n" + "".join(f"{cell}\t1\n" for cell in cells)), "x") == [(value,) for value in values]


@settings(max_examples=15)
@given(
    st.sampled_from(list(CUSTOMS.values())),
    st.sampled_from(["csv", "text"]),
    st.tuples(st.integers(9, 24), st.integers(0, 999), st.sampled_from([0, 2, 3]), st.sampled_from([9, 40, 900])),
    st.booleans(),
    st.sampled_from([None, 5]),
)
def test_any_such_table_is_read_rightly_or_with_the_option_that_is_advised(
    tiny_blocks, tmp_path, custom, form, shape, total, chunk_rows
):
    path, options = write(tmp_path / "a", rows := sales(*shape), custom, form, shape[2], total), {}
    while True:
        try:
            return assert_right(lineal.fit(FORMULA, path, chunk_rows=chunk_rows, **options), rows)
        except DataError as error:
            if "date_order" in str(error) and "date_order" not in options:
                assert max(row[0].day for row in rows) <= 12
                options["date_order"] = custom.order
            else:
                assert "ambiguous" in str(error) and "decimal" not in options
                options["decimal"] = custom.decimal
