"""Each way of saving a table, from the file to its coefficients and predictions."""

import gzip
import io
import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lineal
from support import run_lineal

FORMULA = "price ~ area + town + sold"
RNG = np.random.default_rng(0)
HOMES = pd.DataFrame(
    {
        "price": RNG.normal(300, 50, 30).round(2),
        "area": RNG.normal(80, 20, 30).round(1),
        "town": ["Zürich", "New York", "Oslo"] * 10,
        "sold": pd.date_range("2024-01-03", periods=30, freq="9D"),
    }
)
CLEAN = HOMES.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = HOMES.to_csv(index=False, sep=";", decimal=",")


def binary(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


PARQUET = binary(HOMES.to_parquet)
ACCEPTED = {
    "clean.csv": CLEAN,
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "decimal commas.csv": EUROPEAN,
    "quoted decimal commas.csv": HOMES.to_csv(index=False, decimal=","),
    "mark and CRLF.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR.csv": CLEAN.replace("\n", "\r"),
    "quoted.csv": HOMES.to_csv(index=False, quoting=1),
    "spaces.csv": CLEAN.replace(",", " , "),
    "capitals.CSV": f"{HEADER.upper()}\n{BODY}",
    "title.csv": f"Price, by area\nExported 2024-10-01,,,\n\n{CLEAN}",
    "blank rows.csv": CLEAN.replace("\n", "\n\n,,,\n"),
    "trailing.csv": CLEAN.replace("\n", ",,\n"),
    "index [1] 価格.csv": HOMES.to_csv(),
    "packed.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
    "book.xlsx": binary(lambda stream: HOMES.to_excel(stream, startrow=2, engine="xlsxwriter")),
    "table.parquet": PARQUET,
}
REFUSED = {
    "long.csv": (CLEAN + "1,234,5,Oslo,2024-01-01\n", "line 32 .* 5 fields"),
    "short.csv": (CLEAN + "1,2\n", "line 32 .* 2 fields"),
    "units.csv": (f"{HEADER}\nEUR,m2,,\n{BODY}", "`price` holds `EUR` at line 2 .* units"),
    "twice.csv": (pd.concat([HOMES, HOMES.area], axis=1).to_csv(), "`area` could mean 2 columns"),
    "lists.csv": (f'{HEADER},tags\n"1,234",5,Oslo,2024-01-01,"1,2"\n', "`1,234` at line 2 .*--decimal"),
    "versions.csv": ("price;area;town;sold;v\n1.234;5;Oslo;2024-01-01;1.2\n", "`1.234` at line 2 .*--decimal"),
    "late.csv": ("price;area;town;sold\n" + "1;2;a;3\n" * 40_000 + "1.234;2;a;3\n", "`1.234` at line 40002"),
    "percent.csv": (CLEAN + "1,12%,Oslo,2024-01-01\n", "`area` holds `12%` at line 32 .* percent"),
    "latin.csv": (CLEAN.encode("cp1252"), "line 2 .*--encoding"),
    "empty.csv": ("", "empty"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "truncated"),
    "cut.parquet": (PARQUET[:-20], "truncated"),
}


def coefficients(formula, data):
    return lineal.fit(formula, data).coef.to_dict()


@pytest.mark.parametrize("name", ACCEPTED)
def test_every_form_gives_the_coefficients_of_plain_least_squares(name, save):
    days = (HOMES.sold - pd.Timestamp(0)).dt.days
    design = np.column_stack([np.ones(30), HOMES.area, HOMES.town == "Oslo", HOMES.town == "Zürich", days])
    expected, path = np.linalg.lstsq(design, HOMES.price)[0], save(ACCEPTED[name], name)
    for formula in (FORMULA, "price ~ ."):
        model = lineal.fit(formula, path)
        assert np.asarray(model.coef) == pytest.approx(expected, rel=1e-8)
        assert model.predict(path) == pytest.approx(design @ expected, rel=1e-8)


@pytest.mark.parametrize("name", REFUSED)
def test_every_fault_is_named_with_its_file(name, save):
    content, cause = REFUSED[name]
    with pytest.raises(lineal.LinealError, match=cause) as caught:
        lineal.fit(FORMULA, save(content, name))
    assert name in str(caught.value)


def test_the_command_takes_the_options_that_settle_a_file(save):
    path = save((EUROPEAN + "-;1;Oslo;2024-01-01\n-999;1;Oslo;2024-01-01\n").encode("cp1252"))
    options = ["--separator", ";", "--decimal", ",", "--encoding", "cp1252", "--na", "-", "--na", "-999"]
    result = run_lineal("fit", path, FORMULA, *options, "--format", "json")
    assert json.loads(result.stdout)["coef"] == pytest.approx(coefficients(FORMULA, HOMES))


def test_predictions_keep_a_decimal_comma_in_csv_and_numbers_are_numbers_in_parquet(save, tmp_path):
    path = save(HOMES.assign(id="007", rooms=3).to_csv(index=False, sep=";", decimal=","))
    (model := lineal.fit(FORMULA, HOMES)).save(saved := tmp_path / "m.json")
    printed = run_lineal("predict", saved, path, "-o", "-").stdout
    assert re.sub(r";[^;\n]*\n", "\n", printed) == path.read_text()
    expected = pytest.approx(model.predict(HOMES))
    assert pd.read_csv(io.StringIO(printed), sep=";", decimal=",").prediction.to_numpy() == expected
    run_lineal("predict", saved, path, "-o", tmp_path / "out.parquet")
    stored = pl.read_parquet(tmp_path / "out.parquet")
    assert stored.drop("prediction").row(0) == (HOMES.price[0], HOMES.area[0], "Zürich", "2024-01-03", "007", 3)


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(HOMES.town, ["Oslo", "Unused", "Zürich", "New York"]),
        pd.Categorical(HOMES.town, ["Zürich", "Oslo", "New York"], ordered=True),
        pd.Categorical([4, 6, 8] * 10),
        pd.Categorical(["1.5", "2.5", "3.5"] * 10),
        ["NA", *HOMES.area[1:].astype(str)],
        ["01", "02", "10"] * 10,
    ],
)
def test_a_parquet_column_means_what_it_did_in_the_frame(column, tmp_path):
    (frame := HOMES.assign(g=column)).to_parquet(path := tmp_path / "a.parquet", row_group_size=2)
    assert coefficients("price ~ g", path) == pytest.approx(coefficients("price ~ g", frame))


def test_stray_text_among_numbers_in_parquet_is_shown(tmp_path):
    HOMES.assign(g=[*HOMES.area[1:].astype(str), "<5"]).to_parquet(path := tmp_path / "a.parquet")
    with pytest.raises(lineal.LinealError, match="`<5` at row 29"):
        lineal.fit("price ~ g", path)


def test_partition_folders_are_columns(tmp_path):
    frame = HOMES.assign(year=[2023, 2024] * 15)
    frame.to_parquet(folder := tmp_path / "run=1", partition_cols=["town", "year"])
    for formula in ("price ~ .", "price ~ town + C(year)", "price ~ area + year"):
        assert coefficients(formula, folder) == pytest.approx(coefficients(formula, frame))
    model, part = lineal.fit("price ~ town + year", folder), frame.query("town == 'New York' and year == 2024")
    assert model.predict(folder / "town=New%20York" / "year=2024") == pytest.approx(model.predict(part))
